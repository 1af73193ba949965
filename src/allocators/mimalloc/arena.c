// Nearly every release adds a member to mi_arena_t, so the members are told by their values.
#include "allocators/mimalloc/arena.h"

#define HEADER_WORDS 24
#define FIRST_OWN_WORD 4 // after the memid and the subprocess
#define START_WORD 5     // in the releases whose header is not at the arena's start

// A bitmap is a header that starts with the number of chunks, and then the chunks.
#define CHUNK_BITS 512UL
#define CHUNK_BYTES (CHUNK_BITS / 8)
#define CHUNKS_MAX 512

// In the order of the pointers to them, which is their order in memory too.
enum bitmap {
    BITMAP_FREE,
    BITMAP_COMMITTED,
    BITMAP_DIRTY,
    BITMAP_PURGE,
    BITMAPS
};

static bool take_bitmaps(struct arena *arena, struct space *space, const uint64_t *pointers)
{
    struct range room = {arena->header, arena->range.start + arena->header_slices * SLICE_BYTES};
    uint64_t chunks = round_up(range_bytes(arena->range) / SLICE_BYTES, CHUNK_BITS) / CHUNK_BITS;
    uint64_t bytes = chunks * CHUNK_BYTES;
    for (enum bitmap i = 0; i < BITMAPS; i++) {
        if (!range_holds(room, pointers[i]) || space_word(space, pointers[i]) != chunks)
            return false;
        room.start = pointers[i] + CHUNK_BYTES + bytes;
    }
    // The chunks end where the next bitmap starts, and the last two bitmaps are of one size.
    arena->free_bits = pointers[BITMAP_COMMITTED] - bytes;
    arena->purge_bits = pointers[BITMAP_PURGE] + (pointers[BITMAP_PURGE] - pointers[BITMAP_DIRTY]) - bytes;
    return true;
}

bool arena_read(struct arena *arena, struct space *space, uint64_t header)
{
    uint64_t words[HEADER_WORDS];
    if (header % SLICE_BYTES || !space_read(space, header, words, sizeof words))
        return false;
    size_t at = FIRST_OWN_WORD;
    while (at <= START_WORD && (words[at] < CHUNK_BITS || words[at] > CHUNKS_MAX * CHUNK_BITS))
        at++;
    uint64_t start = at > START_WORD ? words[START_WORD] : header, slices = words[at];
    *arena = (struct arena){
        .range = {start, start + slices * SLICE_BYTES}, .header = header, .header_slices = words[at + 1]};
    if (start % SLICE_BYTES || slices > CHUNKS_MAX * CHUNK_BITS || arena->header_slices >= slices ||
        !range_holds(arena->range, header))
        return false;
    while (++at + BITMAPS <= HEADER_WORDS)
        if (take_bitmaps(arena, space, words + at))
            return true;
    return false;
}

bool arena_bit(const struct arena *arena, struct space *space, uint64_t bitmap, uint64_t address)
{
    uint64_t slice = (address - arena->range.start) / SLICE_BYTES;
    return space_word(space, bitmap + slice / 64 * WORD) >> slice % 64 & 1;
}
