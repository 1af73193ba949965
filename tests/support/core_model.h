// Writes small core files, as the kernel lays them out.
#pragma once

#include "base/range.h"

#include <elf.h>

#define MODEL_CORE_PID 4242

struct model_segment {
    struct range range;
    uint32_t flags;
    const void *bytes; // for all of `range`; NULL if it is left out
    const char *path;  // NULL for anonymous memory
};

// The one thread's stack, and the process's main one, is the last segment. Its code is in the first.
struct core_model {
    const struct model_segment *segments;
    size_t count;
    bool extended_count; // e_phnum is PN_XNUM
};

struct core_image {
    uint8_t *bytes; // the caller frees it
    size_t size;
    size_t headers_size; // with the notes
    size_t memory_start, memory_end;
};

struct core_image core_model_write(struct core_model model);
