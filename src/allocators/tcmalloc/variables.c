// Finding the allocator's variables by what they hold, since a stripped file has no names for them.
#include "allocators/radix.h"
#include "allocators/search.h"
#include "allocators/tcmalloc/layout.h"

#define PAGE_BITS_MIN 12
#define PAGE_BITS_MAX 18
#define LISTED_BYTES MIB // free spans have two rings for each length up to this

struct variable_search {
    struct tc_heap *heap;
    struct space *space;
};

// A span of the last class is one block, which tells the size of a page.
static bool read_size_map(struct tc_heap *heap, struct space *space, uint64_t address)
{
    const struct tc_size_map *map = &heap->classes;
    space_read(space, address, &heap->classes, sizeof heap->classes);
    unsigned last = 1;
    for (; last < TC_CLASSES_MAX - 1 && map->sizes[last] < TC_SMALL_MAX; last++)
        if (map->sizes[last + 1] <= map->sizes[last] || map->sizes[last + 1] % WORD)
            return false;
    unsigned bits = PAGE_BITS_MIN;
    while (bits <= PAGE_BITS_MAX && map->pages[last] != TC_SMALL_MAX >> bits)
        bits++;
    if (map->sizes[0] || map->sizes[1] != WORD || map->sizes[last] != TC_SMALL_MAX || bits > PAGE_BITS_MAX)
        return false;
    for (unsigned i = 1; i < last; i++)
        if (map->pages[i] > LISTED_BYTES >> bits || map->pages[i] << bits < map->sizes[i])
            return false;
    heap->size_map = address;
    heap->class_count = last + 1;
    heap->page_bits = bits;
    heap->leaf_bits = (TC_ADDRESS_BITS - bits + 1) / 2;
    heap->root_bits = TC_ADDRESS_BITS - bits - heap->leaf_bits;
    return true;
}

// The first two classes, of 8 and 16 bytes, share a word.
static void look_for_size_map(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    const struct variable_search *search = context;
    for (size_t i = 0; i < count && !search->heap->size_map; i++)
        if (words[i] == (16ULL << 32 | 8))
            read_size_map(search->heap, search->space,
                          address + i * WORD - offsetof(struct tc_size_map, sizes[1]));
}

bool tc_find_size_map(struct tc_heap *heap, struct space *space, const struct module *module)
{
    search_variables(space, module, look_for_size_map, &(struct variable_search){heap, space});
    return heap->size_map;
}

static bool is_central(const struct variable_search *search, uint64_t address)
{
    for (unsigned i = 0; i < search->heap->class_count; i++, address += sizeof(struct tc_central))
        if (space_word(search->space, address + offsetof(struct tc_central, size_class)) != i)
            return false;
    return true;
}

// Class 0 is never used, so its rings lead back to their heads.
static void look_for_central(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    const struct variable_search *search = context;
    for (size_t i = 0; i < count && !search->heap->central; i++, address += WORD) {
        uint64_t start = address - offsetof(struct tc_central, full.next);
        if (words[i] == start + offsetof(struct tc_central, full) && is_central(search, start))
            search->heap->central = start;
    }
}

static uint64_t span_start(void *context, struct space *space, uint64_t entry)
{
    const struct tc_heap *heap = context;
    uint64_t page = space_word(space, entry + offsetof(struct tc_span, first_page));
    return page < ADDRESS_LIMIT >> heap->page_bits ? page << heap->page_bits : 0;
}

// After the root come a function pointer, two std::sets, the heads of the rings of free spans, and these.
static bool find_stats(struct tc_heap *heap, struct space *space)
{
    const uint64_t set_sizes[] = {48, 24}; // libstdc++'s and libc++'s
    for (size_t i = 0; i < COUNT_OF(set_sizes); i++) {
        struct tc_span head;
        heap->stats_address = heap->root + (WORD << heap->root_bits) + WORD + 2 * set_sizes[i] +
                              (LISTED_BYTES >> heap->page_bits) * 2 * sizeof head;
        space_read(space, heap->stats_address - sizeof head, &head, sizeof head);
        space_read(space, heap->stats_address, &heap->stats, sizeof heap->stats);
        if (!head.first_page && !head.pages && head.next && head.previous && heap->stats.system_bytes &&
            heap->stats.system_bytes % (1ULL << heap->page_bits) == 0)
            return true;
    }
    return false;
}

static bool refuse_layout(const char *lack, struct error *err)
{
    return error_set(err, "this tcmalloc's heap has an unknown layout: %s", lack);
}

bool tc_find_variables(struct tc_heap *heap, struct space *space, struct module *module, struct error *err)
{
    // It wraps each block and holds freed ones back, and its variables are otherwise the same.
    const char debug_message[] = "memory allocation/deallocation mismatch";
    if (!tc_find_size_map(heap, space, module))
        return refuse_layout("it has no size classes like those of gperftools 2.9 to 2.18", err);
    if (search_constants(space, module, debug_message, sizeof debug_message - 1))
        return refuse_layout("it is the debug build", err);
    if (!search_variables(space, module, look_for_central, &(struct variable_search){heap, space}))
        return error_cancelled(err);
    if (!heap->central)
        return refuse_layout("its central free lists were not found", err);
    heap->root = radix_find_root(space, module,
                                 &(struct radix_shape){.root_bits = heap->root_bits,
                                                       .leaf_bits = heap->leaf_bits,
                                                       .page_bits = heap->page_bits,
                                                       .entry_words = 1,
                                                       .run_start = span_start,
                                                       .context = heap});
    return (heap->root && find_stats(heap, space)) || refuse_layout("its page map was not found", err);
}
