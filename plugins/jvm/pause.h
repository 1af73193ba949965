// Deciding beforehand whether the VM may walk its heap: once begun, a walk cannot be cut short.
#pragma once

#include "jvm/routes.h"

enum walk_kind {
    WALK_HISTOGRAM,
    WALK_COLLECTION, // a histogram after a full collection
    WALK_REFERENCES,
    WALK_JDWP_COUNT,
};

// Fails if the forecast passes --max-pause, or the VM has no memory for the walk. Otherwise it announces a
// long stop. `how_often` follows "this stops the JVM", and may be "".
bool pause_allows(const struct jvm *jvm, enum walk_kind kind, const char *how_often, struct error *err);
// Only if the stop is long. `more` ends the sentence, and may be "".
void pause_announce(double pause_ms, const char *how_often, const char *more);
// The most that a walk has to cross, or UNKNOWN.
int64_t pause_heap_bytes(const struct jvm *jvm);
