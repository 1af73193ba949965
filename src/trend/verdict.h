// Whether a figure leaks, from its history. doc/leaks.md gives the rule.
#pragma once

#include "trend/series.h"

#define VERDICT_SAMPLES_MIN 8

enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_STEADY,
    VERDICT_GROWING,
    VERDICT_SHRINKING,
};

// "unknown", "steady", "growing" or "shrinking".
const char *verdict_name(enum verdict verdict);

struct judgement {
    enum verdict verdict;
    double bytes_per_s;     // NAN with too few samples
    const char *reason;     // a few words, or NULL where the verdict says it all
    struct stretch stretch; // the samples that decided it
};

// Its rate if it is growing, else 0.
static inline double judgement_growth(const struct judgement *judgement)
{
    return judgement->verdict == VERDICT_GROWING ? judgement->bytes_per_s : 0;
}

struct evidence {
    const struct series *clock;        // each sample's time in milliseconds
    const struct series *const *parts; // the figure is their sum
    size_t part_count;
    struct stretch stretch; // all that is known of it
    double least_bytes;     // a smaller change is none
    double telling_bytes;   // a smaller rise is too little to call a leak
    double sample_bytes;    // the sampling interval, if the figure is an estimate
};

struct judgement verdict_judge(const struct evidence *evidence);
