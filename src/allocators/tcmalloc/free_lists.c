// Marking the free blocks, by following the lists of the spans, the transfer caches and the threads.
#include "allocators/search.h"
#include "allocators/tcmalloc/layout.h"

#define THREAD_CACHE_ALIGN 64
#define THREAD_LISTS_BYTES (TC_CLASSES_MAX * sizeof(struct tc_thread_list))
#define THREAD_TAIL_BYTES \
    64 // after the lists; the links to other caches are in here, where the version has them

struct marking {
    struct heap *common;
    struct tc_heap *heap;
    struct space *space;
    bool tolerant;
    struct error *err;
    VEC(uint64_t) caches; // the threads'
    struct map known;     // the same, as a set
};

// True if the marking is to go on.
static bool contradiction(const struct marking *marking, const char *what, uint64_t address)
{
    if (marking->tolerant && *marking->common->tear)
        return true;
    error_again(marking->err, "%s at %#lx", what, address);
    return heap_tolerate(marking->common, marking->tolerant, marking->err);
}

// False if `address` is no block of `span`, or was marked before. So no list is followed round a loop.
static bool mark(const struct tc_heap *heap, const struct span *span, uint64_t address)
{
    uint32_t size = heap->classes.sizes[span->size_class], offset = (uint32_t)(address - span->range.start);
    if (!range_holds(span->range, address) || offset % size || address + size > span->range.end)
        return false;
    uint64_t *word = &heap->marks[span->marks + offset / size / 64], bit = 1ULL << offset / size % 64;
    bool is_new = !(*word & bit);
    *word |= bit;
    return is_new;
}

static bool mark_span_list(const struct marking *marking, const struct span *span)
{
    uint64_t count = span->taken, at = span->free_list;
    for (; at && mark(marking->heap, span, at); at = space_word(marking->space, at))
        count++;
    return (!at && count == span_capacity(marking->heap, span)) ||
           contradiction(marking, "the free list is broken in the span", span->range.start);
}

// Gives the list's length, or -1 if it is broken.
static int64_t mark_cache_list(const struct marking *marking, unsigned size_class, uint64_t head)
{
    const struct span *span = NULL;
    int64_t count = 0;
    for (uint64_t at = head; at; at = space_word(marking->space, at), count++) {
        if (!span || !range_holds(span->range, at))
            span = range_find(&marking->heap->spans, at);
        if (!span || span->size_class != size_class || !mark(marking->heap, span, at))
            return -1;
    }
    return count;
}

static bool mark_transfer_cache(const struct marking *marking, unsigned size_class)
{
    struct tc_central central;
    uint64_t address = marking->heap->central + size_class * sizeof central;
    space_read(marking->space, address, &central, sizeof central);
    bool is_sound = central.batch_count <= TC_BATCHES_MAX;
    int64_t first_length = 0; // all of a class's batches are as long
    for (uint32_t i = 0; i < MIN(central.batch_count, TC_BATCHES_MAX); i++) {
        int64_t length = mark_cache_list(marking, size_class, central.batches[i].head);
        first_length = first_length ?: length;
        is_sound &= length > 0 && length == first_length;
    }
    return is_sound || contradiction(marking, "a batch is broken in the transfer cache", address);
}

// Each list of a thread's cache repeats its class's size.
static void consider_cache(struct marking *marking, uint64_t address)
{
    const struct tc_heap *heap = marking->heap;
    if (!address || address % THREAD_CACHE_ALIGN || address >= ADDRESS_LIMIT ||
        heap_area_at(marking->common, address) || map_get(&marking->known, address))
        return;
    for (unsigned i = 1; i < heap->class_count; i++) {
        uint64_t list = address + i * sizeof(struct tc_thread_list);
        if (space_number(marking->space, list + offsetof(struct tc_thread_list, block_bytes), 4) !=
            heap->classes.sizes[i])
            return;
    }
    map_put(&marking->known, address, marking);
    vec_push(&marking->caches, address);
}

static void look_for_caches(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct marking *marking = context;
    struct range page_heap = {marking->heap->root - TC_CLASS_CACHE_BYTES, marking->heap->stats_address};
    for (size_t i = 0; i < count; i++)
        if (!range_holds(page_heap, address + i * WORD))
            consider_cache(marking, words[i]);
}

static bool mark_thread_cache(const struct marking *marking, uint64_t address)
{
    struct tc_thread_list lists[TC_CLASSES_MAX];
    space_read(marking->space, address, lists, sizeof lists);
    bool is_sound = true;
    for (unsigned i = 1; i < marking->heap->class_count; i++) {
        int64_t length = mark_cache_list(marking, i, lists[i].head);
        // A fork may have caught another thread between changing a list and its length.
        is_sound &= length >= 0 && llabs(length - lists[i].length) <= 1;
    }
    return is_sound || contradiction(marking, "a list is broken in the thread's cache", address);
}

// This also finds the caches of threads that have ended, which are empty, and linked by their first word.
// They still have their thread's id, which is an address in a stack that may have been unmapped.
static bool mark_thread_caches(struct marking *marking)
{
    if (!search_variables(marking->space, marking->common->module, look_for_caches, marking))
        return error_cancelled(marking->err);
    for (size_t i = 0; i < marking->caches.count; i++) {
        uint64_t address = marking->caches.items[i];
        if (!scan_step("reading the threads' caches", i, marking->caches.count))
            return error_cancelled(marking->err);
        for (uint64_t offset = 0; offset < THREAD_TAIL_BYTES; offset += WORD)
            consider_cache(marking, space_word(marking->space, address + THREAD_LISTS_BYTES + offset));
        consider_cache(marking, space_word(marking->space, address));
        vec_push(&marking->common->metadata,
                 (struct range){address, address + THREAD_LISTS_BYTES + THREAD_TAIL_BYTES});
        if (!mark_thread_cache(marking, address))
            return false;
    }
    return true;
}

static bool mark_all(struct marking *marking)
{
    const struct tc_heap *heap = marking->heap;
    for (size_t i = 0; i < heap->spans.count; i++) {
        if (i % 256 == 0 && !scan_step("walking the heap", i, heap->spans.count))
            return error_cancelled(marking->err);
        if (heap->spans.items[i].size_class && !mark_span_list(marking, &heap->spans.items[i]))
            return false;
    }
    for (unsigned i = 1; i < heap->class_count; i++)
        if (!mark_transfer_cache(marking, i))
            return false;
    return mark_thread_caches(marking);
}

bool tc_mark_free(struct heap *common, struct space *space, bool tolerant, struct error *err)
{
    struct tc_heap *heap = common->state;
    uint64_t words = 0;
    vec_each (span, &heap->spans) {
        span->marks = words;
        words += span->size_class ? (span_capacity(heap, span) + 63) / 64 : 0;
    }
    heap->marks = xcalloc(words + 1, WORD);
    struct marking marking = {
        .common = common, .heap = heap, .space = space, .tolerant = tolerant, .err = err};
    bool ok = mark_all(&marking);
    vec_deinit(&marking.caches);
    map_deinit(&marking.known);
    return ok;
}
