// gperftools' heap, with each kind of span and of free list. Its pages are the largest that a build can have,
// which makes the page map small.
#include "walk.h"

#include "allocators/tcmalloc/layout.h"

#define PAGE_BITS 18
#define PAGE (1UL << PAGE_BITS)
#define MAP_LEVEL_BYTES (WORD << 15) // the root, and a leaf
#define CLASSES 5
#define SLAB_CLASS 3
#define SLAB_BLOCK (16 * KIB)

#define SIZE_MAP MODEL_HEAP
#define POOL (MODEL_HEAP + 2 * KIB)
#define FIRST_CACHE (POOL + 64)
#define CENTRAL (MODEL_HEAP + 4 * KIB)
#define ROOT (MODEL_HEAP + 16 * KIB + TC_CLASS_CACHE_BYTES)
#define STATS (ROOT + MAP_LEVEL_BYTES + WORD + 96 + (MIB >> PAGE_BITS) * 2 * sizeof(struct tc_span))
#define LEAF (MODEL_HEAP + MIB)
#define SPANS (LEAF + MAP_LEVEL_BYTES)
#define SPAN_PAGES 7

static const uint32_t sizes[CLASSES] = {0, 8, 16, SLAB_BLOCK, TC_SMALL_MAX};

static uint64_t central_for(unsigned size_class)
{
    return CENTRAL + size_class * sizeof(struct tc_central);
}

static void add_variables(void)
{
    for (unsigned i = 0; i < CLASSES; i++) {
        PUT(SIZE_MAP, struct tc_size_map, sizes[i], sizes[i]);
        PUT(SIZE_MAP, struct tc_size_map, pages[i], !!i);
        PUT(central_for(i), struct tc_central, size_class, i);
    }
    PUT(CENTRAL, struct tc_central, full.next, CENTRAL + offsetof(struct tc_central, full));
    model_put(ROOT + (SPANS >> PAGE_BITS >> 15) * WORD, LEAF);
    uint64_t ring = STATS - sizeof(struct tc_span);
    PUT(ring, struct tc_span, next, ring);
    PUT(ring, struct tc_span, previous, ring);
    PUT(STATS, struct tc_stats, system_bytes, SPAN_PAGES * PAGE);
}

static void add_span(uint64_t first_page, struct tc_span span)
{
    uint64_t address = model_alloc(sizeof span);
    span.first_page = (SPANS >> PAGE_BITS) + first_page;
    model_put_bytes(address, &span, sizeof span);
    model_put(LEAF + span.first_page % (1 << 15) * WORD, address);
    model_put(LEAF + (span.first_page + span.pages - 1) % (1 << 15) * WORD, address);
}

// Links two blocks of the slabs, and gives the first.
static uint64_t link_blocks(uint64_t first, uint64_t second)
{
    model_put(SPANS + first * SLAB_BLOCK, SPANS + second * SLAB_BLOCK);
    model_put(SPANS + second * SLAB_BLOCK, 0);
    return SPANS + first * SLAB_BLOCK;
}

static uint64_t add_thread_cache(uint64_t head, uint64_t next)
{
    uint64_t list_bytes = sizeof(struct tc_thread_list);
    uint64_t cache = round_up(model_alloc(TC_CLASSES_MAX * list_bytes + 128), 64);
    for (unsigned i = 1; i < CLASSES; i++)
        PUT(cache + i * list_bytes, struct tc_thread_list, block_bytes, sizes[i]);
    PUT(cache + SLAB_CLASS * list_bytes, struct tc_thread_list, head, head);
    PUT(cache + SLAB_CLASS * list_bytes, struct tc_thread_list, length, 2);
    model_put(cache + TC_CLASSES_MAX * list_bytes + 48, next);
    return cache;
}

static void build(void)
{
    add_variables();
    add_span(0, (struct tc_span){
                    .pages = 1, .free_list = link_blocks(5, 2), .taken = 14, .size_class = SLAB_CLASS});
    add_span(1, (struct tc_span){.pages = 1, .taken = 16, .size_class = SLAB_CLASS});
    add_span(2, (struct tc_span){.pages = 2});
    add_span(4, (struct tc_span){.pages = 2, .location = SPAN_FREE});
    add_span(6, (struct tc_span){.pages = 1, .location = SPAN_RETURNED});

    PUT(central_for(SLAB_CLASS), struct tc_central, batches[0].head, link_blocks(0, 20));
    PUT(central_for(SLAB_CLASS), struct tc_central, batch_count, 1);
    model_put(FIRST_CACHE, add_thread_cache(link_blocks(31, 7), add_thread_cache(link_blocks(8, 9), 0)));

    uint64_t deleted = model_alloc(sizeof(struct tc_span));
    struct tc_pool pool = {.next = deleted + sizeof(struct tc_span),
                           .bytes_left = 128 * KIB - sizeof(struct tc_span),
                           .free_list = deleted,
                           .in_use = 5 + 2};
    model_put(deleted, 0);
    model_put_bytes(POOL, &pool, sizeof pool);
}

DAMAGE_HARNESS(tcmalloc)
{
    scoped_model struct target *model = model_create((struct model_options){
        .library = "/lib/libc.so", .heap_bytes = SPANS - MODEL_HEAP + SPAN_PAGES * PAGE});
    build();
    return fuzz_walk(model, input, &tcmalloc_reader, (struct range){MODEL_HEAP, LEAF}) == 32 - 8 + 1;
}
