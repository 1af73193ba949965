// What a garbage collector has done so far. Verdicts need it to tell garbage from a leak.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Recordings store these numbers.
enum collector_kind {
    COLLECTOR_NONE,
    COLLECTOR_OF_BLOCKS, // its garbage is among the blocks that the agent counts: Ruby, Python
    COLLECTOR_OF_HEAP,   // it manages a heap of its own: the JVM, Mono
    COLLECTOR_UNSEEN,    // the same, but we cannot read its counters: Go, .NET, PHP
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
    // - COLLECTOR_UNSEEN: one comes at least every COLLECTOR_PERIOD_S.
    bool collection_due;

    // For COLLECTOR_OF_HEAP.
    int64_t floor_bytes;     // in use after the latest collection; UNKNOWN if the old generation is full
    int64_t used_bytes;      // in use now, garbage included
    int64_t committed_bytes; // also for COLLECTOR_UNSEEN
    int64_t limit_bytes;     // such as -Xmx

    // For COLLECTOR_UNSEEN: by how much the heap may outgrow what is live before it is collected.
    int64_t growth_percent;
};

#define COLLECTOR_PERIOD_S 120 // Go's
