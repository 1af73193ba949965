// Where a VM keeps its heap's size and use, and its counts of collections.
#pragma once

#include "jvm/hotspot/hotspot.h"
#include "jvm/wire/protocol.h"

// Whether the collector frees memory only in its pauses, so that its counters are right after each.
bool gauges_are_exact(const struct hotspot *vm);
// Leaves a gauge empty where the VM does not keep the figure, or not well enough.
void gauges_find(struct gauge gauges[GAUGES], const struct hotspot *vm);
// The sum of the terms. False if the process has ended.
bool gauge_read(const struct gauge *gauge, const struct memory *memory, uint64_t *sum);
// False if the gauges keep changing, or the process has ended.
bool gauges_read(const struct gauge gauges[GAUGES], const struct memory *memory, struct reading *reading);
