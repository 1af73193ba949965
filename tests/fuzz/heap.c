// glibc's heap. The input is damage to a sound one that has a little of everything: 11 bytes for each change.
#include "fuzz.h"

#include "../support/plain_memory.h"
#include "allocators/glibc/layout.h"
#include "allocators/glibc/reader.h"
#include "base/page.h"

#include <sys/mman.h>
#include <unistd.h>

// Each part starts a stretch of HEAP_ALIGN, at the same address in every run.
enum part {
    PART_LIBC,
    PART_MAIN,
    PART_FULL, // the older heap of a second arena
    PART_CURRENT,
    PART_MAPPED,
    PARTS
};

#define PART_BYTES (4 * PAGE_BYTES_MIN)
#define BASE 0x200000000000UL
#define CACHE_CHUNK 0x290
#define CACHE_ENTRIES 128

struct whole_arena {
    struct arena_header header;
    struct fast_bins fast_bins;
    struct malloc_state state;
};

struct libc {
    struct whole_arena arena;
    uint64_t mapped_bytes, max_mapped_bytes, sbrk_base, cache_bins, cache_max_bytes;
};

static uint64_t start_of(enum part part)
{
    return BASE + part * HEAP_ALIGN;
}

static uint64_t *words(uint64_t address)
{
    return (uint64_t *)address;
}

// Gives the chunk, and moves `*at` past it.
static uint64_t add_chunk(uint64_t *at, uint64_t size, bool is_free)
{
    words(*at)[1] |= size;
    *at += size;
    words(*at)[0] = is_free ? size : 0;
    words(*at)[1] = is_free ? 0 : PREVIOUS_IN_USE;
    return *at - size;
}

static void push(uint64_t *head, uint64_t chunk, uint64_t lead)
{
    uint64_t block = chunk + CHUNK_HEADER;
    words(block)[0] = *head ^ block >> 12;
    words(block)[1] = 0x6b6579;
    *head = block - lead;
}

static uint64_t add_chunks(uint64_t at, struct whole_arena *arena)
{
    words(at)[1] = PREVIOUS_IN_USE;
    uint64_t cache = add_chunk(&at, CACHE_CHUNK, false) + CHUNK_HEADER;
    for (int i = 0; i < 2; i++) {
        push(words(cache + CACHE_ENTRIES), add_chunk(&at, CHUNK_MIN, false), 0);
        push(arena->fast_bins.heads, add_chunk(&at, CHUNK_MIN, false), CHUNK_HEADER);
        add_chunk(&at, i ? PAGE_BYTES_MIN + 64 : 64, true);
        add_chunk(&at, 48, false);
    }
    return at;
}

static void finish_arena(struct whole_arena *arena, uint64_t top, uint64_t bytes, const void *next)
{
    for (size_t bin = 0; bin < BINS; bin++)
        arena->state.bins[bin][0] = arena->state.bins[bin][1] =
            (uint64_t)arena->state.bins[bin] - CHUNK_HEADER;
    words(top)[1] |= round_down(top, HEAP_ALIGN) + PART_BYTES - top;
    arena->state.top = top;
    arena->state.system_bytes = bytes;
    arena->state.next = (uint64_t)next;
}

// Someone else has taken a little with sbrk() in the middle.
static void build_main_arena(struct libc *libc, const struct whole_arena *next)
{
    uint64_t at = add_chunks(libc->sbrk_base, &libc->arena);
    add_chunk(&at, CHUNK_HEADER, false);
    add_chunk(&at, CHUNK_HEADER, false);
    words(at)[1] = UINT64_MAX;
    finish_arena(&libc->arena, add_chunks(at + 256, &libc->arena), PART_BYTES, next);
}

static void build_second_arena(struct whole_arena *arena, const struct whole_arena *next)
{
    uint64_t full = start_of(PART_FULL), current = start_of(PART_CURRENT), lead = (uint64_t)arena - full;
    *(struct heap_info *)full = (struct heap_info){(uint64_t)arena, 0, PART_BYTES};
    *(struct heap_info *)current = (struct heap_info){(uint64_t)arena, full, PART_BYTES};
    uint64_t at = add_chunks(round_up((uint64_t)(arena + 1), CHUNK_ALIGN), arena);
    add_chunk(&at, full + PART_BYTES - 2 * CHUNK_HEADER - at, true);
    add_chunk(&at, CHUNK_HEADER, false);
    finish_arena(arena, add_chunks(current + lead, arena), 2 * PART_BYTES, next);
}

// The second is from memalign().
static void build_mapped_chunks(uint64_t at)
{
    uint64_t size = PART_BYTES / 2, lead = 256 - CHUNK_HEADER;
    words(at)[1] = words(at + size)[1] = size | IS_MAPPED;
    words(at + size + lead)[0] = lead;
    words(at + size + lead)[1] = (size - lead) | IS_MAPPED;
}

static void build(void)
{
    for (enum part part = 0; part < PARTS; part++)
        memset(words(start_of(part)), 0, PART_BYTES);
    struct libc *libc = (struct libc *)start_of(PART_LIBC);
    struct whole_arena *second = (struct whole_arena *)(start_of(PART_FULL) + 48);
    *libc = (struct libc){.mapped_bytes = PART_BYTES, .sbrk_base = start_of(PART_MAIN), .cache_bins = 64};
    build_main_arena(libc, second);
    build_second_arena(second, &libc->arena);
    build_mapped_chunks(start_of(PART_MAPPED));
}

// Most words mean nothing, so a change counts off those that are not zero, and may go on to a neighbour.
static void damage(struct input input)
{
    scoped_vec VEC(uint64_t *) used = {0};
    for (enum part part = 0; part < PARTS; part++)
        for (uint64_t *word = words(start_of(part)); word < words(start_of(part) + PART_BYTES); word++)
            if (*word && *word != (uint64_t)(word - 2) && *word != (uint64_t)(word - 3)) // nor an empty bin
                vec_push(&used, word);
    while (input.size) {
        uint64_t address = (uint64_t)used.items[input_take(&input, 1) % used.count];
        uint64_t offset = (address + (uint64_t)(int8_t)input_take(&input, 1) * WORD) % PART_BYTES;
        uint64_t *word = words(round_down(address, HEAP_ALIGN) + offset);
        uint64_t how = input_take(&input, 1) % 4, value = input_take(&input, 8);
        const uint64_t choices[] = {value, *word ^ value, *word + (uint64_t)(int16_t)value,
                                    (uint64_t)used.items[value % used.count] - WORD};
        *word = choices[how];
    }
}

static struct module *open_space(struct space *space)
{
    static struct modules modules;
    struct plain_region regions[PARTS];
    for (enum part part = 0; part < PARTS; part++) {
        void *start = words(start_of(part));
        REQUIRE(mmap(start, PART_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == start);
        regions[part] = (struct plain_region){.start = start_of(part), .size = PART_BYTES, .bytes = start};
    }
    plain_modules_init(&modules, regions, PARTS);
    REQUIRE(space_open(space, &modules, (struct space_options){0}, ERROR_LOGGED));
    return plain_module_add(&modules, "/lib/libc.so.6", (struct range){BASE, BASE + sizeof(struct libc)});
}

static void check_stats(const struct heap *heap)
{
    uint64_t counted = 0, held = -heap->unfound_bytes;
    vec_each (class, &heap->classes)
        counted += class->used_bytes + class->free_bytes;
    vec_each (arena, &heap->arenas) {
        REQUIRE(arena->free_bytes + (uint64_t)MAX(arena->cached_bytes, 0) <= arena->size_bytes);
        held += arena->size_bytes;
    }
    REQUIRE(counted <= held && held <= PARTS * HEAP_ALIGN);
    for (uint32_t i = 0; i < blocks_count(&heap->blocks); i++)
        REQUIRE(blocks_find(&heap->blocks, blocks_address(&heap->blocks, i)) == i);
}

DAMAGE_HARNESS(heap)
{
    static struct space space;
    static struct module *libc;
    libc = libc ?: open_space(&space);
    build();
    damage(input);
    space_forget_all(&space);
    space.window = (struct range){0};
    SCOPED(heap_deinit) struct heap heap = {.reader = &glibc_reader, .module = libc};
    if (!heap_walk(&heap, &space, (struct walk_options){.keep_blocks = true, .tolerant = input.size % 2},
                   ERROR_LOGGED))
        return false;
    check_stats(&heap);
    return heap.arenas.count == 3 && heap.arenas.items[2].used_blocks == 2 && heap.foreign.count == 1 &&
           heap.arenas.items[0].cached_bytes == 4 * CHUNK_MIN;
}
