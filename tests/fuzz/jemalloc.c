// jemalloc's heap. The input's first byte chooses the version, the shape of the tree and the kind of walk.
// The rest is damage to a sound heap that has a little of everything: 12 bytes for each change.
#include "fuzz.h"

#include "../support/plain_memory.h"
#include "allocators/jemalloc/layout.h"
#include "allocators/jemalloc/reader.h"

#define PAGE PAGE_BYTES_MIN
#define VARIABLES 0x100000000000UL
#define ROOT (VARIABLES + PAGE)
#define BASE 0x180000000000UL
#define EXPLICIT_TABLE (BASE + PAGE)
#define MIDDLE (BASE + 256 * KIB)
#define LEAF (BASE + 2 * MIB)
#define HEAP 0x200000000000UL
#define HEAP_PAGES 20
#define THREADS 0x300000000000UL
#define TSD_BYTES (2 * KIB)

#define CLASSES 232
#define SMALL_CLASSES 36
#define CLASS_48 3
#define CLASS_2560 25
#define STACK_BYTES (4 * WORD)
#define CACHES (HEAP + 4 * PAGE) // a slab of 2560 bytes, with a block for each cache

// Only the pages that matter are there, so that a run is quick.
static struct plain_region regions[] = {
    {.start = VARIABLES, .size = 2 * PAGE},
    {.start = ROOT + (HEAP >> 30) * WORD, .size = PAGE},
    {.start = BASE, .size = 2 * PAGE},
    {.start = MIDDLE, .size = PAGE},
    {.start = MIDDLE + 256 * KIB - PAGE, .size = PAGE},
    {.start = LEAF, .size = PAGE},
    {.start = LEAF + 512 * KIB - PAGE, .size = PAGE},
    {.start = LEAF + 2 * MIB - PAGE, .size = PAGE},
    {.start = HEAP, .size = HEAP_PAGES * PAGE},
    {.start = THREADS, .size = PAGE},
};

static const VEC(struct plain_region) all = {.items = regions, .count = COUNT_OF(regions)};

struct model {
    bool is_old, has_three_levels;
    uint64_t next_page, next_descriptor;
};

static uint64_t *words(uint64_t address)
{
    vec_each (region, &all)
        if (address - region->start < region->size)
            return (uint64_t *)((char *)region->bytes + (address - region->start));
    return NULL;
}

static void add_extent(struct model *model, uint64_t pages, uint64_t state, uint64_t class, uint64_t bitmap)
{
    uint64_t *descriptor = words(model->next_descriptor), start = model->next_page;
    uint64_t fields = (uint64_t)__builtin_popcountl(bitmap) << 8 | class;
    bool is_slab = class < SMALL_CLASSES;
    descriptor[0] = (model->is_old ? state << 16 | fields << 18 : state << 17 | fields << 20) | is_slab << 12;
    descriptor[1] = start + (class == SMALL_CLASSES ? 192 : 0);
    descriptor[2] = pages * PAGE;
    descriptor[8] = bitmap;
    for (uint64_t page = 0; page < pages; page++)
        if (is_slab || !page || page + 1 == pages)
            words(LEAF)[((start - HEAP) / PAGE + page) << model->has_three_levels] = model->next_descriptor;
    model->next_page += pages * PAGE;
    model->next_descriptor += 128;
}

// Each cache holds one block of 48 bytes.
static void add_bins(const struct model *model, uint64_t bins, uint64_t cache)
{
    for (uint64_t class = 0; class < SMALL_CLASSES; class ++) {
        uint64_t *bin = words(bins) + 3 * class, count = class == CLASS_48;
        uint64_t end = CACHES + cache * 2560 + (class + 1) * STACK_BYTES;
        *words(end - WORD) = count ? HEAP + PAGE + 48 * (cache + 8) : 0;
        bin[0] = model->is_old ? count << 32 : end - count * WORD;
        bin[1] = 1000; // requests
        bin[2] = model->is_old ? end : (end & 0xffff) << 32 | ((end - STACK_BYTES) & 0xffff) << 16;
    }
}

static void add_thread(const struct model *model, uint64_t index)
{
    uint64_t address = THREADS + index * TSD_BYTES, *tsd = words(address);
    tsd[0] = model->is_old ? 0x100 : 1;
    tsd[2] = tsd[3] = THREADS + !index * TSD_BYTES;
    for (size_t i = 0; i < 24; i++)
        tsd[4 + 2 * i] = 1;
    tsd[4] = HEAP;
    tsd[5] = LEAF;
    add_bins(model, address + 512, index);
}

static void build(struct model model)
{
    vec_each (region, &all)
        memset(region->bytes, 0, region->size);
    uint64_t *variables = words(VARIABLES);
    for (uint64_t class = 0; class < CLASSES; class ++)
        variables[class] = class < 5 ? class * 16 ?: 8 : (5 + (class - 5) % 4) << (4 + (class - 5) / 4);
    memcpy(variables + 256, (uint64_t[]){BASE + 512, THREADS, EXPLICIT_TABLE}, 3 * WORD);
    memcpy(words(BASE), (uint64_t[]){4 * MIB, 0, 0, BASE + 4 * MIB, 0}, 5 * WORD);
    *words(ROOT + (HEAP >> (model.has_three_levels ? 42 : 30)) * WORD) =
        model.has_three_levels ? MIDDLE : LEAF;
    *words(MIDDLE) = model.has_three_levels ? LEAF : 0;
    add_extent(&model, 1, 0, 0, 0xf0);
    add_extent(&model, 3, 0, CLASS_48, 0x3);
    add_extent(&model, 5, 0, CLASS_2560, 0xc0);
    add_extent(&model, 5, 0, SMALL_CLASSES, 0);
    add_extent(&model, 2, 1, CLASSES, 0);
    add_extent(&model, 4, 3, CLASSES, 0);
    add_thread(&model, 0);
    add_thread(&model, 1);
    uint64_t explicit = *words(EXPLICIT_TABLE) = CACHES + 2 * 2560 + SMALL_CLASSES * STACK_BYTES;
    add_bins(&model, explicit + (model.is_old ? 2 : 1) * WORD, 2);
}

// Most words mean nothing, so a change counts off those that are not zero, and may go on to a neighbour.
static void damage(struct input input)
{
    scoped_vec VEC(uint64_t) used = {0};
    vec_each (region, &all)
        for (uint64_t i = region == regions ? CLASSES - 2 : 0; i < region->size / WORD; i++)
            if (((uint64_t *)region->bytes)[i])
                vec_push(&used, region->start + i * WORD);
    REQUIRE(used.count);
    while (input.size) {
        uint64_t address = used.items[input_take(&input, 2) % used.count];
        uint64_t *word =
            words(address + (uint64_t)((int8_t)input_take(&input, 1) / 32) * WORD) ?: words(address);
        REQUIRE(word);
        uint64_t how = input_take(&input, 1) % 4, value = input_take(&input, 8);
        const uint64_t choices[] = {value, *word ^ 1ULL << value % 64, *word + (uint64_t)(int16_t)value,
                                    used.items[value % used.count]};
        *word = choices[how];
    }
}

static struct module *open_space(struct space *space)
{
    static struct modules modules;
    vec_each (region, &all)
        region->bytes = xmalloc(region->size);
    plain_modules_init(&modules, regions, COUNT_OF(regions));
    REQUIRE(space_open(space, &modules, (struct space_options){0}, ERROR_LOGGED));
    struct module *module =
        plain_module_add(&modules, "/bin/server", (struct range){VARIABLES, VARIABLES + 4 * MIB});
    module->segments.items[0].p_filesz = 0;
    return module;
}

static void check_stats(const struct heap *heap)
{
    uint64_t counted = 0, held = 0, used_blocks = 0;
    vec_each (class, &heap->classes)
        counted += class->used_bytes + class->free_bytes;
    vec_each (arena, &heap->arenas) {
        REQUIRE(arena->free_bytes + (uint64_t)arena->cached_bytes <= arena->size_bytes);
        held += arena->size_bytes;
        used_blocks += (uint64_t)arena->used_blocks;
    }
    REQUIRE(counted <= held && used_blocks == blocks_count(&heap->blocks));
    for (uint32_t i = 0; i < blocks_count(&heap->blocks); i++) {
        struct range block = blocks_range(&heap->blocks, i);
        REQUIRE(blocks_find(&heap->blocks, block.start) == i &&
                blocks_find(&heap->blocks, block.end - 1) == i);
        REQUIRE(heap_area_at(heap, block.start) && heap_area_at(heap, block.end - 1));
    }
}

DAMAGE_HARNESS(jemalloc)
{
    static struct space space;
    static struct module *module;
    module = module ?: open_space(&space);
    uint64_t choice = input_take(&input, 1);
    build((struct model){.is_old = choice & 1,
                         .has_three_levels = choice & 2,
                         .next_page = HEAP,
                         .next_descriptor = BASE + 2 * KIB});
    damage(input);
    space_forget_all(&space);
    space.window = (struct range){0};
    SCOPED(heap_deinit) struct heap heap = {.reader = &jemalloc_reader, .module = module};
    if (!heap_walk(&heap, &space, (struct walk_options){.keep_blocks = true, .tolerant = choice & 4},
                   ERROR_LOGGED))
        return false;
    check_stats(&heap);
    return heap.arenas.count == 1 && heap.arenas.items->used_blocks == 508 + 251 + 3 + 1 &&
           heap.arenas.items->cached_bytes == 3 * (48 + 2560) && heap.trimmable.count == 1;
}
