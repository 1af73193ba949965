// Saying beforehand that a walk of the heap will stop the VM for long.
#pragma once

#include "jvm/routes.h"

// Rough, for a heap of small objects.
enum walk_cost {
    HISTOGRAM_MS_PER_GIB = 1000,
    WALK_MS_PER_GIB = 4000,
    JDWP_COUNT_MS_PER_GIB = 40000,
};

// `how_often` follows "this stops the JVM", and may be "".
void pause_announce(const struct jvm *jvm, enum walk_cost cost, const char *how_often);
