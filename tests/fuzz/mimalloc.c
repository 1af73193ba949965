// mimalloc's heap. The input is damage to two sound ones in one process, of 2.0.9 and of 3.4: 11 bytes for
// each change. Only the pages that hold something are mapped.
#include "fuzz.h"

#include "../support/plain_memory.h"
#include "allocators/mimalloc/page.h"
#include "allocators/mimalloc/reader.h"

#define UNIT PAGE_BYTES_MIN
#define SEGMENT_BYTES (32 * MIB)
#define PAGES 4 // in each heap, from its second slice on
#define BLOCKS 8
#define BLOCK_BYTES 48UL
#define COOKIE 0x1234567890abcdefUL

#define LIBRARY_2 0x100000000000UL
#define LIBRARY_3 (LIBRARY_2 + MIB)
#define PAGE_MAP (LIBRARY_2 + 16 * MIB)
#define SUBMAP (LIBRARY_2 + 24 * MIB)
#define SEGMENT 0x200000000000UL
#define ARENA (SEGMENT + 4 * GIB)
#define HUGE (ARENA + 2 * SEGMENT_BYTES)

static VEC(struct plain_region) regions;

// Maps the page on the first call for it.
static void *at(uint64_t address)
{
    vec_each (region, &regions)
        if (address - region->start < UNIT)
            return (char *)region->bytes + address % UNIT;
    struct plain_region region = {
        .start = round_down(address, UNIT), .size = UNIT, .bytes = xcalloc(1, UNIT)};
    vec_push(&regions, region);
    return (char *)region.bytes + address % UNIT;
}

static void put(uint64_t address, uint64_t word)
{
    memcpy(at(address), &word, WORD);
}

// Frees two blocks into the first list and one into each of the others, whose offsets are in `lists`.
static void add_lists(uint64_t descriptor, const unsigned lists[FREE_LISTS], uint64_t first)
{
    for (enum free_list list = 0; list < FREE_LISTS; list++)
        put(descriptor + lists[list], first + list * BLOCK_BYTES + (list == LIST_REMOTE));
    put(first, first + FREE_LISTS * BLOCK_BYTES);
}

static void build_version_2(void)
{
    static const uint64_t sizes[] = {8, 8, 16, 24, 32, 40, 48, 56, 64, 80};
    uint64_t heap = LIBRARY_2, queues = heap + 1040, slices = SEGMENT + 264;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        put(queues + i * 24 + 16, sizes[i]);
    put(queues + 6 * 24UL, slices + 80);
    put(heap + 2840, SEGMENT + SLICE_BYTES + 384 + 5 * BLOCK_BYTES); // a delayed free
    put(heap + 2864, COOKIE);
    const uint64_t header[] = {PAGES, COOKIE ^ SEGMENT, 512, 1, 0, 512, 1};
    memcpy(at(SEGMENT + 208), header, sizeof header);
    put(SEGMENT + 48, 1ULL << (PAGES + 1)); // awaits a purge
    for (uint64_t i = 1; i <= PAGES; i++) {
        uint64_t descriptor = slices + i * 80;
        put(descriptor, 1);
        put(descriptor + 8, BLOCKS << 16 | (SLICE_BYTES - 384) / BLOCK_BYTES << 32);
        put(descriptor + 24, (BLOCKS - 3) | BLOCK_BYTES << 32);
        put(descriptor + 48, heap);
        add_lists(descriptor, (const unsigned[]){16, 32, 40}, SEGMENT + i * SLICE_BYTES + 384);
    }
    put(slices + (PAGES + 1) * 80UL, 511 - PAGES);
    at(SEGMENT + SEGMENT_BYTES - 1);
}

static void add_page_3(uint64_t descriptor, uint64_t first, uint64_t counts, uint64_t block_bytes)
{
    put(SUBMAP + first / SLICE_BYTES % 8192 * WORD, descriptor);
    put(descriptor, 0x7000); // its thread
    put(descriptor + 16, counts);
    put(descriptor + 40, block_bytes);
    put(descriptor + 48, (first - descriptor) / WORD);
    put(descriptor + 56, LIBRARY_3 + 64);
}

static void build_version_3(void)
{
    put(LIBRARY_3, PAGE_MAP);
    put(LIBRARY_3 + WORD, ARENA);
    put(PAGE_MAP, PAGE_MAP + 2 * MIB);
    put(PAGE_MAP + (ARENA >> 29) * WORD, SUBMAP);
    put(ARENA + 40, 512);
    put(ARENA + 48, 1);
    for (uint64_t i = 0; i < 4; i++) {
        put(ARENA + 104 + i * WORD, ARENA + 256 + i * 192);
        put(ARENA + 256 + i * 192, 1);
    }
    memset(at(ARENA + 256 + 128), 0xff, 64);
    put(ARENA + 256 + 128, UINT64_MAX << (PAGES + 1));       // free
    put(ARENA + 256 + 3 * 192UL + 128, 1ULL << (PAGES + 1)); // awaits a purge
    for (uint64_t i = 1; i <= PAGES; i++) {
        uint64_t descriptor = ARENA + 2048 + i * 112, first = ARENA + i * SLICE_BYTES;
        add_page_3(descriptor, first, (BLOCKS - 3) | BLOCKS << 16 | SLICE_BYTES / BLOCK_BYTES << 32,
                   BLOCK_BYTES);
        put(descriptor + 88, ARENA);
        put(descriptor + 96, i | 1ULL << 32);
        add_lists(descriptor, (const unsigned[]){8, 24, 32}, first);
    }
    at(ARENA + SEGMENT_BYTES - 1);
    add_page_3(HUGE, HUGE + UNIT, 1 | 1 << 16 | 1ULL << 32, MIB - UNIT);
    put(HUGE + 88, HUGE);
    put(HUGE + 96, MIB);
    at(HUGE + MIB - 1);
}

static void build(void)
{
    vec_each (region, &regions)
        memset(region->bytes, 0, UNIT);
    build_version_2();
    build_version_3();
}

// Most words mean nothing, so a change counts off those that are not zero, and may go on to a neighbour.
static void damage(struct input input)
{
    scoped_vec VEC(uint64_t) used = {0};
    vec_each (region, &regions)
        for (size_t i = 0; i < UNIT / WORD; i++)
            if (((const uint64_t *)region->bytes)[i])
                vec_push(&used, region->start + i * WORD);
    REQUIRE(used.count);
    while (input.size) {
        uint64_t address = used.items[input_take(&input, 1) % used.count];
        uint64_t step = (uint64_t)((int8_t)input_take(&input, 1) / 32) * WORD;
        uint64_t *word = at(round_down(address, UNIT) + (address + step) % UNIT);
        uint64_t how = input_take(&input, 1) % 4, value = input_take(&input, 8);
        const uint64_t choices[] = {value, *word ^ 1ULL << value % 64, *word + (uint64_t)(int16_t)value,
                                    *(const uint64_t *)at(used.items[value % used.count])};
        *word = choices[how];
    }
}

static int compare_regions(const void *left, const void *right)
{
    return COMPARE(((const struct plain_region *)left)->start, ((const struct plain_region *)right)->start);
}

static void open_space(struct space *space)
{
    static struct modules modules;
    build();
    vec_sort(&regions, compare_regions);
    plain_modules_init(&modules, regions.items, regions.count);
    REQUIRE(space_open(space, &modules, (struct space_options){0}, ERROR_LOGGED));
    plain_module_add(&modules, "/lib/libmimalloc.so.2", (struct range){LIBRARY_2, LIBRARY_2 + UNIT});
    plain_module_add(&modules, "/lib/libmimalloc.so.3", (struct range){LIBRARY_3, LIBRARY_3 + UNIT});
}

static void check(const struct heap *heap)
{
    uint64_t end = 0;
    int64_t counted = 0;
    vec_each (area, &heap->areas) {
        REQUIRE(area->range.start >= end && area->range.end > area->range.start);
        end = area->range.end;
    }
    vec_each (arena, &heap->arenas) {
        REQUIRE(arena->free_bytes <= arena->size_bytes && arena->size_bytes < ADDRESS_LIMIT);
        counted += arena->used_blocks;
    }
    REQUIRE(counted == blocks_count(&heap->blocks));
    vec_each (range, &heap->trimmable)
        REQUIRE(range->start <= range->end && blocks_find(&heap->blocks, range->start) == NO_BLOCK);
    for (uint32_t i = 0; i < blocks_count(&heap->blocks); i++) {
        struct range block = blocks_range(&heap->blocks, i);
        const struct heap_area *area = heap_area_at(heap, block.start);
        REQUIRE(area && block.end <= area->range.end && blocks_find(&heap->blocks, block.start) == i);
    }
}

// Gives the number of live blocks, or 0 if the heap was refused.
static uint32_t walk(struct space *space, struct module *module, bool tolerant)
{
    SCOPED(heap_deinit) struct heap heap = {.reader = &mimalloc_reader, .module = module};
    if (!heap_walk(&heap, space, (struct walk_options){.keep_blocks = true, .tolerant = tolerant},
                   ERROR_LOGGED))
        return 0;
    check(&heap);
    mimalloc_reader.has_changed(&heap, space);
    return blocks_count(&heap.blocks);
}

DAMAGE_HARNESS(mimalloc)
{
    static struct space space;
    if (!space.modules)
        open_space(&space);
    build();
    damage(input);
    space_forget_all(&space);
    space.window = (struct range){0};
    uint32_t in_2 = walk(&space, space.modules->loaded.items[0], input.size % 2);
    uint32_t in_3 = walk(&space, space.modules->loaded.items[1], input.size % 2);
    return in_2 == PAGES * (BLOCKS - 4) - 1 && in_3 == PAGES * (BLOCKS - 4) + 1;
}
