// Verdicts on a figure that includes garbage. Between two collections garbage rises exactly as a leak does,
// so only what has survived a collection counts.
#pragma once

#include "trend/evidence.h"

#include <stdbool.h>

#define AWAITS_OLD_COLLECTION "rising, but it may be garbage: no old collection has tested it"

struct collections_seen {
    int64_t latest;     // the first sample after the latest collection; -1 if there has been none
    int64_t latest_old; // the same for old collections. It equals `latest` if the runtime does not tell them
                        // apart
    double count;
    bool due; // another is to be expected
};

// verdict_judge() for a figure that is sampled whether or not there was a collection.
struct judgement garbage_judge(const struct evidence *evidence, struct collections_seen collections);

// Whether a collection that would free promoted objects has yet to look at most of `climb`.
bool garbage_awaits_old_collection(struct stretch climb, struct collections_seen collections);

// verdict_judge() for a figure whose collections show only as its own drops. Sets `*tested` to whether there
// were enough of those to tell a climb from garbage.
struct judgement garbage_judge_by_drops(const struct evidence *evidence, bool *tested);

#define FLOORS_MIN 4

// For a figure that has one sample for each collection. What a young collection leaves includes the old
// generation's garbage, so this is a sawtooth too.
struct judgement garbage_judge_floors(const struct evidence *evidence);
