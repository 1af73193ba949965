// The inspector's handle on one process's region. It reads with pread, which never fills a hole.
#pragma once

#include "agent/region.h"
#include "base/error.h"

struct region_file {
    int fd;          // of the memfd, which holds the family's table and then the regions
    uint64_t offset; // of this region in it
    struct region_layout layout;
    volatile struct region *head; // only its first page is mapped: control, usage and peak
    bool in_family, prepaid;
};

static inline uint64_t region_offset(const struct region_layout *layout, uint32_t slot)
{
    return sizeof(struct family) + slot * layout->size;
}

// Takes `fd`.
bool region_file_open(struct region_file *file, int fd, uint64_t offset, const struct region_layout *layout,
                      struct error *err);
void region_file_close(struct region_file *file);

// What cannot be read is zeros.
void region_read(const struct region_file *file, uint64_t offset, void *buffer, size_t size);
void region_write(const struct region_file *file, uint64_t offset, const void *buffer, size_t size);
// Zeroes a part, and gives its pages back unless they are prepaid.
void region_clear(const struct region_file *file, uint64_t offset, uint64_t size);

// The budget that it draws on: its own, or its family's.
struct budget region_read_budget(const struct region_file *file);
// Only while no agent runs on it.
void region_write_budget(const struct region_file *file, const struct budget *budget);
// Lets all that draw on its budget hold `bytes` together.
void region_grant(const struct region_file *file, uint64_t bytes);
void region_set_most_bytes(const struct region_file *file, uint64_t bytes);
// Notes that so much of what they drew is free again.
void region_return(const struct region_file *file, uint64_t bytes);
// Fills the region, so that its pages are charged to our cgroup, and grants all of it.
void region_prepay(struct region_file *file);
// What this one region has drawn.
uint64_t region_held_bytes(const struct region_file *file);

// The usage counters, cut down to what the layout can hold. `sites` and `nodes` become the number of
// indexes in use, counting from 0.
struct region_usage region_usage(const struct region_file *file);

struct region_part {
    uint64_t offset, size;
};

#define REGION_ARRAYS 11

// As much of each array of the layout as the agent has used.
void region_used_arrays(const struct region_file *file, struct region_part parts[REGION_ARRAYS]);

// The bytes of it that exist.
uint64_t region_resident_bytes(const struct region_file *file);
