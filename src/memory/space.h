// One reading of an address space, which leaves a process as it is: no page is faulted in or unshared, and no
// device is touched. Any address may be tried. What is not resident reads as zeros, or from its module's
// file.
#pragma once

#include "base/page.h"
#include "memory/agent_mappings.h"
#include "memory/module.h"
#include "memory/scan_step.h"
#include "memory/window.h"

// Pages are read at different times, so an object that straddles two can show the start of one object and the
// size of another. A size from this up is worth reading again.
#define DOUBTFUL_BYTES (16 * KIB)

struct space_options {
    const struct memory *copy; // to read in place of the modules' own address space; or NULL
    bool swap_in;              // the user accepts that we bring swapped pages back
    bool without_usage;        // quicker for a large process, but `smaps` then has only its `maps`
    bool follows_pointers;     // most reads are scattered, so a larger cache pays
};

struct space {
    struct modules *modules;
    const struct memory *memory;
    size_t page_bytes;
    struct smaps smaps;
    agent_mapping_list agent_mappings;
    uint64_t swap_bytes; // of the process's own mappings
    bool avoids_swap;
    bool missed_swap; // so a swapped page was read as zeros

    struct range window;
    struct window_buffer buffer;
    uint64_t straight_bytes;  // that the stream has covered since it last jumped
    unsigned cores;           // that we may use; 0 until a stream has been long enough to ask
    struct read_ahead *ahead; // or NULL
    struct page_cache *cache;
};

// Close it even on failure. Closing is safe on a zero-initialised space.
bool space_open(struct space *space, struct modules *modules, struct space_options options,
                struct error *err);
void space_close(struct space *space);
#define scoped_space SCOPED(space_close)

// For scattered reads, which go through the cache. Bytes that cannot be read become zeros, and the result is
// false.
bool space_read(struct space *space, uint64_t address, void *buffer, size_t size);
// A number of 1, 2, 4 or 8 bytes at its natural alignment, or 0.
uint64_t space_number(struct space *space, uint64_t address, size_t size);

static inline uint64_t space_word(struct space *space, uint64_t address)
{
    return space_number(space, address, WORD);
}

// A new string of at most `limit` bytes; NULL if it cannot be read.
char *space_string(struct space *space, uint64_t address, size_t limit);
// Drop these bytes, or everything, from the cache.
void space_forget(struct space *space, uint64_t address, size_t size);
void space_forget_all(struct space *space);

void space_slide(struct space *space, uint64_t address);

// For rising addresses: the words from `address`, which is aligned, up to `space->window.end`.
// They hold until the next call.
static inline const uint64_t *space_stream(struct space *space, uint64_t address)
{
    if (!range_holds(space->window, address))
        space_slide(space, address);
    return space->buffer.words + (address - space->window.start) / WORD;
}

// The visitor may use space_read(), but not space_stream().
typedef void word_visitor(void *context, uint64_t address, const uint64_t *words, size_t count);

// Visits the words of an aligned range; it may pass over zeros. False if it was cancelled.
bool space_scan(struct space *space, struct range range, word_visitor *visit, void *context);

// How much of a mapping may hold the process's pointers. `mapping` may be NULL.
uint64_t space_pointer_bytes(const struct space *space, const struct mapping *mapping);
// Resident or swapped out.
uint64_t space_anonymous_bytes(const struct space *space);

// Memory that no file on a disk stands behind, and that other processes can map.
bool mapping_is_shared_memory(const struct mapping *mapping);
// Reading it may have effects.
bool mapping_is_device(const struct mapping *mapping);
