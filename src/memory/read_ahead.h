// A second thread that fills the next windows of a long stream, while the first works on the present one. The
// two share only a ring of buffers, which they exchange under a lock.
#pragma once

#include "memory/window.h"

#define READ_AHEAD_WINDOWS 8

struct read_ahead_terms {
    const struct memory *memory; // which `is_concurrent`
    bool avoids_swap;
    // The thread asks this every few windows, and rests for a while if the answer is no.
    bool (*may_run)(void *context);
    void *context;
};

// NULL if no thread can be started.
struct read_ahead *read_ahead_create(struct read_ahead_terms terms);
// Takes NULL too.
void read_ahead_destroy(struct read_ahead *ahead);

// Drops what was read, and goes on with the whole windows in `range`, which may be empty.
void read_ahead_aim(struct read_ahead *ahead, struct range range);
// Whether `address` is where the next of those windows starts.
bool read_ahead_expects(const struct read_ahead *ahead, uint64_t address);
// Exchanges `buffer` for that window. False if it was not read ahead, and is left to the caller.
bool read_ahead_take(struct read_ahead *ahead, struct window_buffer *buffer);
