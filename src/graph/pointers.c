#include "graph/pointers.h"

#include <string.h>

typedef uint8_t byte_vector __attribute__((vector_size(16)));

void pointers_flush(struct pointers *pointers)
{
    uint32_t targets[FIND_BATCH];
    blocks_find_many(pointers->blocks, pointers->addresses, pointers->count, targets);
    pointers->visit(pointers->context, pointers->sources, targets, pointers->count);
    pointers->count = 0;
}

static inline void add(struct pointers *pointers, uint64_t address, uint64_t source)
{
    pointers->sources[pointers->count] = source;
    pointers->addresses[pointers->count++] = address;
    if (pointers->count == FIND_BATCH)
        pointers_flush(pointers);
}

static inline void try_unaligned(struct pointers *pointers, const uint8_t *bytes, uint64_t source)
{
    const struct blocks *blocks = pointers->blocks;
    uint64_t address;
    memcpy(&address, bytes, sizeof address);
    if (!is_near_blocks(blocks->bounds, blocks->gap, address))
        return;
    uint32_t block = blocks_find(blocks, address);
    if (block != NO_BLOCK && blocks_address(blocks, block) == address)
        add(pointers, address, source);
}

static inline byte_vector load(const uint8_t *bytes)
{
    byte_vector vector;
    memcpy(&vector, bytes, sizeof vector);
    return vector;
}

static struct byte_range byte_range_of(struct range addresses, unsigned byte)
{
    uint8_t lowest = (uint8_t)(addresses.start >> 8 * byte);
    return (struct byte_range){lowest, (uint8_t)((addresses.end >> 8 * byte) - lowest)};
}

// A program that is not position-independent has some blocks below 4 GiB, and the rest far above.
static void prepare_filter(struct pointers *pointers)
{
    const struct range bounds = pointers->blocks->bounds, gap = pointers->blocks->gap;
    const struct byte_range unlikely = {UINT8_MAX, 0};
    bool all_low = bounds.end < 4 * GIB, split = gap.start < 4 * GIB && gap.end >= 4 * GIB;
    pointers->fourth_byte =
        all_low || split ? byte_range_of((struct range){bounds.start, split ? gap.start : bounds.end}, 3)
                         : unlikely;
    pointers->sixth_byte =
        all_low ? unlikely : byte_range_of((struct range){split ? gap.end : bounds.start, bounds.end}, 5);
}

// Tries the 14 unaligned offsets in two words at once; it reads 7 bytes of a third. A block's address is a
// multiple of 8, and its highest byte that is not zero is within the heap's bounds. A multiple of 16 MiB is
// passed over, since every small number looks like one.
static inline void sift_two_words(struct pointers *pointers, const uint8_t *bytes, uint64_t source,
                                  uint64_t step)
{
    const byte_vector aligned = {1, 0, 0, 0, 0, 0, 0, 0, 1};
    const struct byte_range fourth = pointers->fourth_byte, sixth = pointers->sixth_byte;
    byte_vector likely =
        (byte_vector)(((aligned | (load(bytes) & 7) | load(bytes + 6) | load(bytes + 7)) == 0) &
                      ((load(bytes) | load(bytes + 1) | load(bytes + 2)) != 0) &
                      ((load(bytes + 5) - sixth.lowest <= sixth.span) |
                       (((load(bytes + 4) | load(bytes + 5)) == 0) &
                        (load(bytes + 3) - fourth.lowest <= fourth.span))));
    uint64_t halves[2];
    memcpy(halves, &likely, sizeof halves);
    for (size_t half = 0; (halves[0] | halves[1]) && half < 2; half++)
        for (uint64_t lanes = halves[half] & UINT64_MAX / 255; lanes; lanes &= lanes - 1) {
            size_t offset = half * WORD + (size_t)__builtin_ctzl(lanes) / 8;
            try_unaligned(pointers, bytes + offset, source + offset * step / WORD);
        }
}

// The unaligned offsets between two words.
static void sift_pair(struct pointers *pointers, uint64_t first, uint64_t second, uint64_t source,
                      uint64_t step)
{
    const uint64_t words[] = {first, second};
    if (first | second)
        for (size_t offset = 1; offset < WORD; offset++)
            try_unaligned(pointers, (const uint8_t *)words + offset, source + offset * step / WORD);
}

static void sift_unaligned(struct pointers *pointers, uint64_t address, const uint64_t *words, size_t count,
                           uint64_t source, uint64_t step)
{
    if (!pointers->last_end)
        prepare_filter(pointers);
    if (address == pointers->last_end && source == pointers->last_source + step)
        sift_pair(pointers, pointers->last_word, words[0], pointers->last_source, step);
    size_t i = 0;
    for (; i + 2 < count; i += 2)
        sift_two_words(pointers, (const uint8_t *)(words + i), source + i * step, step);
    if (i + 1 < count)
        sift_pair(pointers, words[i], words[i + 1], source + i * step, step);
    pointers->last_word = words[count - 1];
    pointers->last_end = address + count * WORD;
    pointers->last_source = source + (count - 1) * step;
}

void pointers_sift(struct pointers *pointers, uint64_t address, const uint64_t *words, size_t count,
                   uint64_t source, uint64_t step)
{
    const struct range bounds = pointers->blocks->bounds, gap = pointers->blocks->gap;
    for (size_t i = 0; i < count; i++) {
        uint64_t pointer = untagged_near(bounds, gap, words[i]);
        if (is_near_blocks(bounds, gap, pointer))
            add(pointers, pointer, source + i * step);
    }
    if (count)
        sift_unaligned(pointers, address, words, count, source, step);
}
