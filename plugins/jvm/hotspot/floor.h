// What a VM's collections have left, from the counters that it updates as each ends. All of this only reads.
#pragma once

#include "jvm/hotspot/hotspot.h"
#include "jvm/wire/protocol.h"
#include "runtime/collector.h"

struct floor_gauges {
    struct gauge young_collections, full_collections, cycle_pauses; // each is counted as it begins
    struct gauge full_in_progress; // the time of the last full collection's start, less that of the last end
    struct gauge floor;            // every space but eden
    struct gauge eden, old, committed;
    bool has_floor; // `floor` is without garbage after a collection
    int64_t limit_bytes, old_limit_bytes;
    // As of the last reading.
    int64_t fulls_finished, fulls_counted, cycle_pauses_counted;
};

// Leaves the gauges empty under -XX:-UsePerfData.
void floor_gauges_find(struct floor_gauges *gauges, const struct hotspot *vm);
void floor_gauges_read(struct floor_gauges *gauges, const struct memory *memory,
                       struct collector_state *state);
