// Many small reads of a running process, through a cache of bounded size. Any address may be tried: only
// pages that are resident and private are read, so nothing is faulted in and no device is touched.
#pragma once

#include "memory/memory.h"
#include "proc/maps.h"
#include "proc/pagemap.h"

// Pages are read at different times, so an object that straddles two can show the start of one object and the
// size of another. A size from this up is worth reading again.
#define PEEK_DOUBTFUL_BYTES (16 * KIB)

struct peek {
    const struct memory *memory;
    struct maps maps;
    struct pagemap pagemap;
    bool swapped; // a page that was asked for is in swap
    struct peek_cache *cache;
};

// Close it whatever this returns.
bool peek_open(struct peek *peek, const struct process *process, const struct memory *memory,
               struct error *err);
void peek_close(struct peek *peek);

// What cannot be read is zeros, and makes it false.
bool peek_read(struct peek *peek, uint64_t address, void *buffer, size_t size);
// A number of 1, 2, 4 or 8 bytes at its natural alignment, or 0.
uint64_t peek_number(struct peek *peek, uint64_t address, size_t size);
// The next read of these bytes goes to the process again.
void peek_forget(struct peek *peek, uint64_t address, size_t size);

static inline uint64_t peek_word(struct peek *peek, uint64_t address)
{
    return peek_number(peek, address, sizeof(uint64_t));
}
