// Which pages of a process are shared: with one other process where frame numbers are available, else with
// anyone.
#pragma once

#include "pages/frame_set.h"

#define SHARING_ANYONE 0

struct sharing {
    struct inventory inventory;
    pid_t with; // SHARING_ANYONE if that was asked for, and always without frame numbers
    struct frame_set theirs;
};

// Call sharing_deinit() even on failure.
bool sharing_measure(struct sharing *sharing, const struct process *process, pid_t with, struct error *err);
void sharing_deinit(struct sharing *sharing);
#define scoped_sharing SCOPED(sharing_deinit)

bool sharing_is_shared(const struct sharing *sharing, uint64_t entry);

struct sharing_stats {
    uint64_t size_bytes;
    uint64_t mapped_bytes;             // neither swapped pages nor the zero page
    uint64_t shared_bytes, huge_bytes; // of those
    uint64_t swap_bytes, zero_bytes;
};

// Adds the figures of one of the inventory's mappings.
void sharing_count(const struct sharing *sharing, const struct mapping *mapping, struct sharing_stats *sum);
// Of all the mappings but our agent's.
struct sharing_stats sharing_total(const struct sharing *sharing);
