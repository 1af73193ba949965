// What a VM's collections have left, from the counters that it updates as each ends. All of this only reads.
#pragma once

#include "jvm/hotspot/hotspot.h"
#include "jvm/wire/protocol.h"
#include "runtime/collector.h"

struct floor_gauges {
    struct gauge collections, old_collections;
    struct gauge floor; // every space but eden
    struct gauge eden, old, committed;
    bool has_floor; // `floor` is without garbage after a collection
    int64_t limit_bytes, old_limit_bytes, started_ms;
};

// Leaves the gauges empty under -XX:-UsePerfData.
void floor_gauges_find(struct floor_gauges *gauges, const struct hotspot *vm);
void floor_gauges_read(const struct floor_gauges *gauges, const struct memory *memory,
                       struct collector_state *state);
