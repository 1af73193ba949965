// A process's memory, read so that it stays as it is: no page is faulted in or unshared.
// What is not resident reads as zeros, or from the module's file.
#pragma once

#include "base/range.h"
#include "memory/module.h"
#include "memory/scan_step.h"
#include "proc/pagemap.h"
#include "proc/smaps.h"
#include "trace/installed_agent.h"

#define WORD sizeof(uint64_t)

struct space {
    struct modules *modules;
    struct memory memory;
    struct pagemap pagemap;
    struct smaps smaps;
    agent_mapping_list agent_mappings;

    uint64_t swap_bytes; // of the process's own mappings
    bool swap_in;        // the user accepts that we bring swapped pages back
    bool missed_swap;    // they do not, and such a page was read as zeros

    struct range window;
    uint64_t *window_words;
    uint64_t window_filled; // a bit for each of its pages that is not known to be zeros
    struct cached_page *cache;
};

// `process` is that of `modules`, or a copy of it. Close whatever it returns; all zeros can be closed too.
bool space_open(struct space *space, const struct process *process, struct modules *modules, bool swap_in,
                struct error *err);
void space_close(struct space *space);

// For scattered reads. Pages are remembered, until space_forget().
void space_read(struct space *space, uint64_t address, void *buffer, size_t size);
uint64_t space_word(struct space *space, uint64_t address);
void space_forget(struct space *space);

void space_slide(struct space *space, uint64_t address);

// For rising addresses: the words from `address`, which is aligned, up to `space->window.end`.
// They hold until the next call.
static inline const uint64_t *space_stream(struct space *space, uint64_t address)
{
    if (!range_holds(space->window, address))
        space_slide(space, address);
    return space->window_words + (address - space->window.start) / WORD;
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
