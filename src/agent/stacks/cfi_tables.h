// Where a module's unwind data lies.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cfi_tables {
    uint64_t start, end;
    uint64_t header;              // .eh_frame_hdr, or 0
    uint64_t frames, frames_size; // .eh_frame, used when there is no header
    // Asked before each page is read: a module has holes.
    bool (*readable)(uint64_t address);
};
