// The parts into which `rss` divides resident memory.
#pragma once

#include "base/range.h"

enum part {
    PART_MALLOC_USED,
    PART_MALLOC_FREE,
    PART_MALLOC_METADATA, // that lies apart from the blocks
    PART_RUNTIME,
    // Up to PART_ANONYMOUS, those that only some runtimes have.
    PART_RUNTIME_IDLE, // pages of its heap that hold nothing
    PART_GOROUTINE_STACKS,
    PART_DIRECT_BUFFERS,
    PART_METASPACE,
    PART_CODE_CACHE,
    PART_ANONYMOUS,
    PART_RECLAIMABLE, // given up with MADV_FREE
    PART_STACKS,
    PART_FILES,
    PART_SHARED,
    PART_REPEATED, // pages that are counted in another part, and that RSS counts again for each further
                   // mapping
    PART_AGENT,
    PARTS
};

// As `rss` calls them.
extern const char *const part_names[PARTS];

// Addresses that belong to one part, whatever mappings they lie in.
struct part_claim {
    struct range range;
    enum part part;
};

typedef VEC(struct part_claim) part_claim_list;
