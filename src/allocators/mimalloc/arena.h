// An arena of mimalloc 3: reserved addresses, with a header that says which of their slices are free.
#pragma once

#include "allocators/mimalloc/page.h"

struct arena {
    struct range range;
    uint64_t header;
    uint64_t header_slices;         // at the start of `range`
    uint64_t free_bits, purge_bits; // the addresses of two bitmaps, with a bit for each slice
};

// False if no arena's header lies at `header`.
bool arena_read(struct arena *arena, struct space *space, uint64_t header);
// The bit of the slice at `address` in one of the arena's bitmaps.
bool arena_bit(const struct arena *arena, struct space *space, uint64_t bitmap, uint64_t address);
