// `types`: follows references from the interpreter's roots and along the collector's lists. The lists alone
// would miss strings, bytes and numbers. Any word of an object is tried as a reference, so the types of
// extensions need no description.
#include "base/page.h"
#include "base/progress.h"
#include "python/heap.h"
#include "runtime/census.h"
#include "runtime/scripts.h"

#define INTERPRETER_WORDS 2048
#define THREAD_WORDS 32
#define CHAIN_MAX 100000
#define LARGE_WORDS 512
#define TABLE_ATTEMPTS 4
#define THREAD_ATTEMPTS 16
#define PASSES_MAX (2 * TABLE_ATTEMPTS)

enum {
    CHUNK_BYTES = 8, // in a chunk of a thread's stack, which starts with a link to the one before
};

typedef VEC(uint64_t) pointer_list;

struct page {
    uint64_t seen[PAGE_BYTES_MIN / 8 / 64]; // a bit for each word
    unsigned passes;                        // of large runs
};

struct walk {
    struct python_heap heap;
    struct map pages;
    struct map links; // those passed in any chain; kept apart from objects, which they can look like
    pointer_list pending;
    uint64_t objects;
    bool torn;        // a large container or the list of threads kept changing
    bool overlapping; // many objects claim the same memory
};

static struct page *page_of(struct walk *walk, uint64_t address)
{
    struct page *page = map_get(&walk->pages, address / PAGE_BYTES_MIN);
    if (!page)
        map_put(&walk->pages, address / PAGE_BYTES_MIN, page = xcalloc(1, sizeof *page));
    return page;
}

static bool is_new(struct walk *walk, uint64_t address)
{
    uint64_t *bits = page_of(walk, address)->seen, index = address % PAGE_BYTES_MIN / 8;
    bool seen = bits[index / 64] >> index % 64 & 1;
    bits[index / 64] |= 1ULL << index % 64;
    return !seen;
}

static bool is_new_link(struct walk *walk, uint64_t address)
{
    bool seen = map_get(&walk->links, address);
    map_put(&walk->links, address, walk);
    return !seen;
}

static void offer(struct walk *walk, uint64_t address)
{
    struct type *type = python_type_of(&walk->heap, address);
    struct footprint footprint;
    if (!type || !(is_new(walk, address) || python_vouch(&walk->heap, address)))
        return;
    if (!python_measure(&walk->heap, address, type, &footprint)) {
        python_doubt(&walk->heap, address);
        return;
    }
    type->count++;
    type->bytes += (int64_t)footprint.bytes;
    walk->objects++;
    if (footprint.body.words)
        vec_push(&walk->pending, address);
}

// It ends at a page that cannot be read: the run may be that of an object that has just died.
static void offer_words(struct walk *walk, struct word_run run)
{
    uint64_t words[PAGE_BYTES_MIN / 8];
    for (uint64_t done = 0, count; done < run.words && !progress_cancelled(); done += count) {
        count = MIN(COUNT_OF(words), run.words - done);
        bool whole = space_read(&walk->heap.space, run.start + 8 * done, words, 8 * count);
        // With damaged sizes, every object could have us read the whole heap.
        if (whole && count == COUNT_OF(words) && ++page_of(walk, run.start + 8 * done)->passes > PASSES_MAX) {
            walk->overlapping = true;
            return;
        }
        for (uint64_t i = 0; i < count; i++)
            offer(walk, UNTAGGED(words[i]));
        if (!whole)
            return;
    }
}

static struct word_run table_now(struct walk *walk, uint64_t object, const struct type *type)
{
    python_forget(&walk->heap, object, type);
    return python_type_of(&walk->heap, object) == type ? python_footprint(&walk->heap, object, type).table
                                                       : (struct word_run){0};
}

// A growing container moves its table, and to miss a large one would lose all that it holds.
static void offer_large_table(struct walk *walk, uint64_t object, const struct type *type)
{
    struct word_run table = table_now(walk, object, type);
    for (int attempt = 0; attempt < TABLE_ATTEMPTS; attempt++) {
        uint64_t start = table.start;
        offer_words(walk, table);
        table = table_now(walk, object, type);
        if (table.start == start)
            return;
    }
    walk->torn = true;
}

static void offer_blocks(struct walk *walk, uint64_t block, uint64_t count)
{
    for (; block && count && is_new_link(walk, block); count--) {
        offer_words(walk, (struct word_run){.start = block + 8, .words = DEQUE_BLOCK_WORDS - 2});
        block = space_word(&walk->heap.space, block + 8UL * (DEQUE_BLOCK_WORDS - 1));
    }
}

static void visit(struct walk *walk, uint64_t object)
{
    const struct type *type = python_type_of(&walk->heap, object);
    struct footprint footprint;
    if (!type || !python_measure(&walk->heap, object, type, &footprint))
        return;
    uint64_t next = type->flags & TYPE_COLLECTED ? space_word(&walk->heap.space, object - LINKS_BYTES) : 0;
    if (next) {
        offer(walk, round_down(next, 8) + LINKS_BYTES);
        offer(walk, round_down(space_word(&walk->heap.space, object - 8), 8) + LINKS_BYTES);
    }
    offer(walk, footprint.dict);
    offer(walk, footprint.attrib);
    offer_words(walk, footprint.body);
    offer_words(walk, footprint.values);
    offer_blocks(walk, footprint.first_block, footprint.blocks);
    if (footprint.table.words < LARGE_WORDS)
        offer_words(walk, footprint.table);
    else
        offer_large_table(walk, object, type);
}

// False if the chain broke, as it does at a thread that has just ended.
static bool list_threads(struct python_heap *heap, uint64_t interpreter, pointer_list *threads)
{
    uint64_t head = interpreter + heap->python.layout->interpreter_threads;
    space_forget(&heap->space, head, 8);
    threads->count = 0;
    for (uint64_t thread = space_word(&heap->space, head); thread;
         thread = space_word(&heap->space, thread + THREAD_NEXT)) {
        space_forget(&heap->space, thread, 8 * THREAD_WORDS);
        if (space_word(&heap->space, thread + THREAD_INTERPRETER) != interpreter ||
            threads->count == CHAIN_MAX)
            return false;
        vec_push(threads, thread);
    }
    return true;
}

// The locals of running functions are in no object.
static void offer_threads(struct walk *walk, uint64_t interpreter)
{
    struct space *space = &walk->heap.space;
    scoped_vec pointer_list threads = {0};
    bool whole = false;
    for (int attempt = 0; attempt < THREAD_ATTEMPTS && !whole; attempt++)
        whole = list_threads(&walk->heap, interpreter, &threads);
    walk->torn |= !whole;
    vec_each (thread, &threads) {
        offer_words(walk, (struct word_run){.start = *thread, .words = THREAD_WORDS});
        for (uint64_t chunk = space_word(space, *thread + walk->heap.python.layout->thread_stack);
             chunk && is_new_link(walk, chunk); chunk = space_word(space, chunk))
            offer_words(walk, (struct word_run){.start = chunk,
                                                .words = space_number(space, chunk + CHUNK_BYTES, 4) / 8});
    }
}

static bool offer_roots(struct walk *walk, struct error *err)
{
    const struct python *python = &walk->heap.python;
    struct space *space = &walk->heap.space;
    uint64_t interpreter = space_word(space, scripts_variable(python->module, "_PyRuntime") +
                                                 python->layout->runtime_interpreters);
    if (!interpreter)
        return error_set(err, "the Python interpreter is not running in this process now");
    while (interpreter && is_new_link(walk, interpreter)) {
        for (uint64_t i = 0; i < INTERPRETER_WORDS; i++) // no run: a page of it may never have been touched
            offer(walk, space_word(space, interpreter + 8 * i));
        offer_threads(walk, interpreter);
        interpreter = space_word(space, interpreter + python->layout->interpreter_next);
    }
    return true;
}

static void walk_deinit(struct walk *walk)
{
    map_each (entry, &walk->pages)
        free(entry->value);
    map_deinit(&walk->pages);
    map_deinit(&walk->links);
    vec_deinit(&walk->pending);
    python_close(&walk->heap);
}

static void report(struct walk *walk, struct type_list *list)
{
    // Naming may come upon more types, which would move the map.
    scoped_vec VEC(const struct type *) types = {0};
    map_each (entry, &walk->heap.types)
        if (((const struct type *)entry->value)->count)
            vec_push(&types, entry->value);
    vec_each (type, &types) {
        scoped_free char *name = python_type_name(&walk->heap, *type);
        type_list_add_live(list, name, (*type)->count, (*type)->bytes);
    }
    list->notes.incomplete |= walk->torn || walk->overlapping;
    if (walk->torn)
        notes_add(&list->notes,
                  "a large container or the list of threads kept changing as it was read; ask again");
    if (walk->overlapping)
        notes_add(&list->notes,
                  "many objects claim the same memory, so the heap may be damaged and their sizes wrong");
}

bool python_types(struct target *target, const struct types_request *request, struct type_list *list,
                  struct error *err)
{
    SCOPED(walk_deinit) struct walk walk = {0};
    if (!python_open(&walk.heap, &target->modules, err) || !offer_roots(&walk, err))
        return false;
    for (uint64_t steps = 0; walk.pending.count; steps++) {
        if (steps % 4096 == 0 && !progress_step("reading objects", walk.objects, 0))
            break;
        visit(&walk, walk.pending.items[--walk.pending.count]);
    }
    report(&walk, list);
    return census_finish(&list->notes, request, &walk.heap.space, err);
}
