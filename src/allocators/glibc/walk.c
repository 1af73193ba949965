// Adding up a heap as its chunks go by: by arena, by size class, and the pages that could be given back.
#include "allocators/glibc/layout.h"

#define SMALL_CLASSES 63
#define SMALL_LIMIT KIB

size_t size_class_of(uint64_t chunk_bytes)
{
    if (chunk_bytes <= SMALL_LIMIT)
        return (MAX(chunk_bytes, CHUNK_MIN) - CHUNK_MIN) / CHUNK_ALIGN;
    return SMALL_CLASSES + (size_t)(63 - __builtin_clzl((chunk_bytes - 1) / SMALL_LIMIT));
}

uint64_t size_class_limit(size_t index)
{
    return index < SMALL_CLASSES ? CHUNK_MIN + index * CHUNK_ALIGN
                                 : SMALL_LIMIT << (index - SMALL_CLASSES + 1);
}

struct totals {
    struct glibc_heap *heap;
    bool keep_blocks;
    uint64_t free_from; // where the free chunks before the present one begin; 0 at a segment's start
    int64_t fast_chunks;
    range_list caches; // blocks that may be a thread's cache
};

static void count_free(struct glibc_heap *heap, struct arena *arena, uint64_t size)
{
    arena->free_blocks++;
    arena->free_bytes += size;
    arena->largest_free_bytes = MAX(arena->largest_free_bytes, size);
    heap->classes[size_class_of(size)].free_blocks++;
    heap->classes[size_class_of(size)].free_bytes += size;
}

static void count_used(struct glibc_heap *heap, uint64_t size)
{
    struct size_class *class = &heap->classes[size_class_of(size)];
    class->used_blocks++;
    class->used_bytes += size;
}

// `start` is a free chunk, which keeps its header, once its free neighbours are merged with it.
static void add_trimmable(struct glibc_heap *heap, uint64_t start, uint64_t end)
{
    struct range pages = {round_up(start + CHUNK_FREE_HEADER, heap->page_bytes),
                          round_down(end, heap->page_bytes)};
    vec_each (foreign, &heap->common->foreign) {
        if (foreign->start < pages.end && foreign->end > pages.start) {
            if (pages.start < round_down(foreign->start, heap->page_bytes))
                vec_push(&heap->common->trimmable,
                         (struct range){pages.start, round_down(foreign->start, heap->page_bytes)});
            pages.start = round_up(foreign->end + CHUNK_FREE_HEADER, heap->page_bytes);
        }
    }
    if (pages.start < pages.end)
        vec_push(&heap->common->trimmable, pages);
}

static struct range block_of(uint64_t chunk, uint64_t size)
{
    return (struct range){chunk + CHUNK_HEADER, chunk + size + WORD};
}

static void count_chunk(void *context, const struct segment *segment, uint64_t chunk, uint64_t size,
                        bool in_use)
{
    struct totals *totals = context;
    struct glibc_heap *heap = totals->heap;
    bool fast = in_use && chunk_is_freed(segment, chunk);
    if (!in_use || fast) {
        totals->fast_chunks += fast;
        totals->free_from = totals->free_from ?: chunk;
        count_free(heap, &heap->arenas.items[segment->arena], size);
        return;
    }
    if (totals->keep_blocks) // what follows a mapped chunk is the next mapping
        (segment->kind == SEGMENT_MAPPED ? blocks_add : blocks_add_padded)(&heap->common->blocks,
                                                                           chunk + CHUNK_HEADER, size - WORD);
    if (segment->kind == SEGMENT_MAPPED) {
        count_used(heap, range_bytes(segment->range));
        return;
    }
    heap->arenas.items[segment->arena].used_blocks++;
    count_used(heap, size);
    if (glibc_may_be_cache(heap, size - WORD))
        vec_push(&totals->caches, block_of(chunk, size));
    if (totals->free_from && chunk - totals->free_from >= heap->page_bytes)
        add_trimmable(heap, totals->free_from, chunk);
    totals->free_from = 0;
}

static void count_top(void *context, const struct segment *segment)
{
    struct totals *totals = context;
    struct arena *arena = &totals->heap->arenas.items[segment->arena];
    if (segment->kind == SEGMENT_CURRENT)
        count_free(totals->heap, arena, arena->top_bytes);
    if (segment->kind == SEGMENT_FULL || !segment->arena) // malloc_trim() leaves the other arenas' tops alone
        add_trimmable(totals->heap, totals->free_from ?: segment->last,
                      segment->kind == SEGMENT_FULL ? segment->last : segment->range.end);
    totals->free_from = 0;
}

// It was counted as used, unless the heap has changed since.
static void recount_as_cached(struct glibc_heap *heap, struct range block)
{
    const struct segment *segment = glibc_segment_at(heap, block.start);
    bool mapped = segment->kind == SEGMENT_MAPPED;
    uint64_t size = mapped ? range_bytes(segment->range) : range_bytes(block) + WORD;
    struct size_class *class = &heap->classes[size_class_of(size)];
    if (class->used_bytes < size)
        return;
    if (mapped) {
        heap->mapped_blocks--;
        heap->mapped_cached_bytes += size;
    } else {
        struct arena *arena = &heap->arenas.items[segment->arena];
        if (!arena->used_blocks || arena->free_bytes + arena->cached_bytes + size > arena->system_bytes)
            return;
        arena->used_blocks--;
        arena->cached_bytes += size;
    }
    class->used_blocks--;
    class->used_bytes -= size;
    class->free_blocks++;
    class->free_bytes += size;
}

static void leave_out_cached(struct glibc_heap *heap, range_list *cached)
{
    struct blocks *blocks = &heap->common->blocks;
    uint32_t kept = 0;
    vec_sort(cached, range_compare);
    for (uint32_t i = 0, next = 0; i < blocks_count(blocks); i++) {
        while (next < cached->count && cached->items[next].start < blocks_address(blocks, i))
            next++;
        if (next == cached->count || cached->items[next].start != blocks_address(blocks, i))
            blocks->packed.items[kept++] = blocks->packed.items[i];
    }
    blocks->packed.count = kept;
    blocks_index(blocks);
}

static bool count_cached(struct glibc_heap *heap, struct space *space, const range_list *caches,
                         struct error *err)
{
    scoped_vec range_list cached = {0};
    for (size_t i = 0; i < caches->count; i++) {
        if (i % BLOCKS_A_STEP == 0 && !scan_step("reading the threads' caches", i, caches->count))
            return error_cancelled(err);
        glibc_mark_cache(heap, space, caches->items[i], &cached);
    }
    vec_each (block, &cached)
        recount_as_cached(heap, *block);
    leave_out_cached(heap, &cached);
    return true;
}

bool glibc_walk(struct glibc_heap *heap, struct space *space, struct walk_options options, struct error *err)
{
    if (!glibc_find_mapped(heap, space, UINT64_MAX))
        return error_cancelled(err);
    int64_t marked = glibc_mark_fast_bins(heap, space, options.tolerant, err);
    struct totals totals = {.heap = heap, .keep_blocks = options.keep_blocks};
    bool ok = marked >= 0 && glibc_walk_chunks((struct chunk_walk){.heap = heap,
                                                                   .space = space,
                                                                   .activity = "walking the heap",
                                                                   .tolerant = options.tolerant,
                                                                   .first = true,
                                                                   .visit = count_chunk,
                                                                   .end_segment = count_top,
                                                                   .context = &totals,
                                                                   .err = err});
    if (ok && totals.fast_chunks != marked) {
        error_again(err, "a fast bin leads to no chunk that is in use");
        ok = heap_tolerate(heap->common, options.tolerant, err);
    }
    ok = ok && count_cached(heap, space, &totals.caches, err);
    vec_deinit(&totals.caches);
    return ok;
}

struct block_pass {
    block_visitor *visit;
    void *context;
};

static void offer_block(void *context, const struct segment *segment, uint64_t chunk, uint64_t size,
                        bool in_use)
{
    const struct block_pass *pass = context;
    if (in_use && !chunk_is_freed(segment, chunk))
        pass->visit(pass->context, block_of(chunk, size));
}

bool glibc_each_block(struct glibc_heap *heap, struct space *space, block_visitor *visit, void *context)
{
    return glibc_walk_chunks((struct chunk_walk){.heap = heap,
                                                 .space = space,
                                                 .activity = "reading blocks",
                                                 .tolerant = true,
                                                 .visit = offer_block,
                                                 .context = &(struct block_pass){visit, context},
                                                 .err = ERROR_LOGGED});
}
