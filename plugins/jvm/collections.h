// The history of collections and resizes: one event each if our agent is loaded, else the change in the
// gauges between two readings.
#pragma once

#include "jvm/wire/jdwp.h"
#include "runtime/objects.h"

struct collections {
    struct gauge gauges[GAUGES];
    bool watched; // by our agent
    bool begun;   // `last` is set
    struct reading last;
    uint64_t next_event;
    int64_t count, resizes;
};

// Takes in one reading of the gauges.
void collections_note(struct collections *collections, const struct reading *reading, int64_t time_ms,
                      struct heap_history *history);
bool collections_watch(struct collections *collections, struct jdwp *agent, struct error *err);
void collections_read(struct collections *collections, struct jdwp *agent, struct heap_history *history);
void collections_totals(const struct collections *collections, struct heap_totals *totals);
// At the last reading, or UNKNOWN.
int64_t collections_used_bytes(const struct collections *collections);
