// What a garbage collector has done so far. Verdicts need it to tell garbage from a leak.
#pragma once

#include "base/checked.h"

#include <stdbool.h>
#include <stdint.h>

// Recordings store these numbers.
enum collector_kind {
    COLLECTOR_NONE,
    COLLECTOR_OF_BLOCKS, // its garbage is among the blocks that the agent counts: Ruby, Python
    COLLECTOR_OF_HEAP,   // it manages a heap of its own: the JVM, Mono, Go
    COLLECTOR_UNSEEN,    // the same, but we cannot read its counters: .NET, PHP
    COLLECTOR_OF_V8,     // as COLLECTOR_OF_BLOCKS, but its collections show only in the agent's sites
    COLLECTOR_KINDS,
};

// A figure that the runtime does not give is UNKNOWN.
struct collector_state {
    enum collector_kind kind;
    // Finished ones. Only their changes matter.
    int64_t collections;     // of any generation
    int64_t old_collections; // those that looked at everything that young collections had promoted

    // Whether a collection is worth waiting for:
    // - COLLECTOR_OF_BLOCKS: a climb will bring one on.
    // - COLLECTOR_OF_HEAP: the latest old collection leaves some of the freeing to the next few.
    bool collection_due;

    // For COLLECTOR_OF_HEAP.
    int64_t floor_bytes;     // in use after the latest collection; UNKNOWN if the old generation is full
    int64_t used_bytes;      // in use now, garbage included
    int64_t committed_bytes; // taken from the kernel, and not given back
    int64_t limit_bytes;     // such as -Xmx

    // By how much the heap may outgrow what is live before it is collected.
    int64_t growth_percent;
};

static inline struct collector_state collector_without_figures(enum collector_kind kind)
{
    return (struct collector_state){.kind = kind,
                                    .collections = UNKNOWN,
                                    .old_collections = UNKNOWN,
                                    .floor_bytes = UNKNOWN,
                                    .used_bytes = UNKNOWN,
                                    .committed_bytes = UNKNOWN,
                                    .limit_bytes = UNKNOWN,
                                    .growth_percent = UNKNOWN};
}
