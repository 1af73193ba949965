// Python's small objects lie in pools. A pool is aligned to its size: a header, then blocks of one size.
#pragma once

#include "base/memory.h"
#include "python/layout.h"

#include <stdbool.h>
#include <stdint.h>

#define OLD_POOL_BYTES (4 * KIB) // before 3.10
#define POOL_BYTES (16 * KIB)
#define POOL_SIZE_STEP 16
#define POOL_SIZE_INDEXES 32

struct pool_header {
    uint64_t blocks, free_block, next, previous;
    uint32_t arena, size_index, next_offset, max_next_offset;
};

static inline uint64_t pool_bytes_in(const struct python_layout *layout)
{
    return layout->minor < 10 ? OLD_POOL_BYTES : POOL_BYTES;
}

// 0 if this is not the header of a pool of that size.
static inline uint64_t pool_block_bytes(const struct pool_header *header, uint64_t pool_bytes)
{
    uint64_t bytes = POOL_SIZE_STEP * (header->size_index + 1ULL);
    bool is_pool = header->size_index < POOL_SIZE_INDEXES && header->max_next_offset == pool_bytes - bytes &&
                   header->next_offset >= sizeof *header && header->next_offset <= pool_bytes;
    return is_pool ? bytes : 0;
}
