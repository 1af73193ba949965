// Verdicts on a figure that includes garbage. Between two collections garbage rises exactly as a leak does,
// so only what has survived a collection counts.
#pragma once

#include "trend/evidence.h"

#include <stdbool.h>

#define AWAITS_COLLECTION "rising, but it may be garbage: no collection has tested it"

struct collections_seen {
    int64_t latest; // the first sample after the latest collection; -1 if there has been none
    double count;
    bool due; // another is to be expected
};

// verdict_judge() for a figure that is sampled whether or not there was a collection.
struct judgement garbage_judge(const struct evidence *evidence, struct collections_seen collections);

#define FLOORS_MIN 4

// For a figure that has one sample for each collection. What a young collection leaves includes the old
// generation's garbage, so this is a sawtooth too.
struct judgement garbage_judge_floors(const struct evidence *evidence);
