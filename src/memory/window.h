// A buffer for reading a stretch of an address space without faulting anything in.
#pragma once

#include "memory/memory.h"

#define WINDOW_BYTES (PRESENCE_UNITS * PAGE_BYTES_MIN)

struct window_buffer {
    uint64_t *words;  // WINDOW_BYTES of them
    uint64_t filled;  // a bit for each PAGE_BYTES_MIN that is not known to be zeros
    bool missed_swap; // the last filling left a swapped page as zeros
};

// Free its `words`.
struct window_buffer window_create(void);
// Reads `units` of PAGE_BYTES_MIN into the start of the buffer. What is not there becomes zeros.
void window_fill(struct window_buffer *buffer, const struct memory *memory, uint64_t address, size_t units,
                 bool avoids_swap);
// Makes those units zeros.
void window_clear(struct window_buffer *buffer, size_t units);
