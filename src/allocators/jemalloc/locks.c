// Each of jemalloc's locks knows its last owner by an address within that thread's stack. Once the thread has
// ended, a block can come to lie there. If jemalloc is linked in, its locks are among the program's variables
// and may have no symbols.
#include "allocators/jemalloc/layout.h"

#define LOCK_BYTES 192 // with what may align the variable after it
#define MUTEX_KIND 16
#define KIND_SET_TO_NORMAL 512 // up to glibc 2.42, the mark of a mutex whose type was asked for

// What each lock has before its mutex: mutex_prof_data_t.
struct lock_counters {
    uint64_t waited_ns, longest_wait_ns, waits, spins;
    uint32_t most_waiting, waiting;
    uint64_t owner_changes, last_owner, uses;
};

struct search {
    const struct jemalloc_heap *heap;
    struct space *space;
    struct range own; // from the first to the last variable that is known to be jemalloc's
    bool has_head;
    VEC(uint64_t) owners; // where they are kept
    bool has_marks;
};

static bool is_last_owner(struct space *space, uint64_t address)
{
    struct lock_counters lock;
    return space_read(space, address - offsetof(struct lock_counters, last_owner), &lock, sizeof lock) &&
           lock.owner_changes && lock.owner_changes <= lock.uses && lock.waits <= lock.uses &&
           lock.spins <= lock.uses && lock.longest_wait_ns <= lock.waited_ns;
}

// From 5.3.1 a flag comes before the mutex.
static bool is_marked(struct space *space, uint64_t owner)
{
    uint64_t kind = owner + 2 * WORD + MUTEX_KIND;
    return space_number(space, kind, 4) == KIND_SET_TO_NORMAL ||
           space_number(space, kind + WORD, 4) == KIND_SET_TO_NORMAL;
}

// The first of jemalloc's variables are the table of arenas and its lock. The last are the head of the ring
// of threads and its lock; a static libc's table of thread-local blocks, which may point at the same, comes
// later.
static void widen_own(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct search *search = context;
    const struct jemalloc_heap *heap = search->heap;
    for (size_t i = 0; i < count; i++, address += WORD) {
        bool is_head = words[i] && !search->has_head && address > heap->class_table.start &&
                       map_get(&heap->tsds, words[i]) && !is_last_owner(search->space, address);
        search->has_head |= is_head;
        if (is_head || (words[i] && range_find(&heap->bases, words[i])))
            search->own = (struct range){MIN(search->own.start, address),
                                         MAX(search->own.end, address + (is_head ? LOCK_BYTES : WORD))};
    }
}

static void note_owners(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct search *search = context;
    for (size_t i = 0; i < count; i++, address += WORD) {
        if (!words[i] || !maps_find(&search->space->smaps.maps, words[i]) ||
            !is_last_owner(search->space, address))
            continue;
        vec_push(&search->owners, address);
        search->has_marks |= is_marked(search->space, address);
    }
}

// A linker that sorts the variables may have put the program's among these. So a pointer to the start of a
// block always counts, as does one beside a mutex unlike jemalloc's.
void jemalloc_list_lock_owners(const struct jemalloc_heap *heap, struct space *space,
                               const struct blocks *blocks, range_list *stale)
{
    struct search search = {.heap = heap, .space = space, .own = heap->class_table};
    space_scan(space, jemalloc_nearby_variables(heap), widen_own, &search);
    search.own.start -= LOCK_BYTES;
    space_scan(space, search.own, note_owners, &search);
    vec_each (address, &search.owners) {
        uint64_t owner = space_word(space, *address);
        uint32_t block = blocks_find(blocks, owner);
        if (block != NO_BLOCK && owner != blocks_address(blocks, block) &&
            (!search.has_marks || is_marked(space, *address)))
            vec_push(stale, (struct range){*address, *address + WORD});
    }
    vec_deinit(&search.owners);
}
