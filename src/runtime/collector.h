// What a garbage collector has done so far. Verdicts need it to tell garbage from a leak.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Recordings store these numbers.
enum collector_kind {
    COLLECTOR_NONE,
    COLLECTOR_OF_BLOCKS, // its garbage is among the blocks that the agent counts: Ruby, Python
    COLLECTOR_OF_HEAP,   // it manages a heap of its own: the JVM, Mono
};

// A figure that the runtime does not give is UNKNOWN.
struct collector_state {
    enum collector_kind kind;
    int64_t collections; // finished, of any generation. Only its changes matter

    // It is worth waiting for a collection before calling a climb a leak, because the climb will bring one
    // on. For COLLECTOR_OF_HEAP that means a collection of the old generation.
    bool collection_due;

    // For COLLECTOR_OF_HEAP.
    int64_t old_collections; // those that covered the old generation, as far back as is known
    int64_t floor_bytes;     // in use after the latest collection; UNKNOWN if the old generation is full
    int64_t used_bytes;      // in use now, garbage included
    int64_t committed_bytes;
    int64_t limit_bytes; // such as -Xmx
    int64_t started_ms;  // when the runtime started, since 1970
};
