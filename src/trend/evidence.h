// A figure's history as the rules see it, and what they make of it.
#pragma once

#include "trend/series.h"

#include <stdbool.h>

enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_STEADY,
    VERDICT_GROWING,
    VERDICT_SHRINKING,
};

struct judgement {
    enum verdict verdict;
    double bytes_per_s;     // NAN with too few samples
    const char *reason;     // a few words, or NULL where the verdict says it all
    struct stretch stretch; // the samples that decided it
};

// The rate if the verdict is `growing`, else 0.
static inline double judgement_growth(const struct judgement *judgement)
{
    return judgement->verdict == VERDICT_GROWING ? judgement->bytes_per_s : 0;
}

// `judgement` with the verdict `unknown`.
static inline struct judgement judgement_in_doubt(struct judgement judgement, const char *reason)
{
    judgement.verdict = VERDICT_UNKNOWN;
    judgement.reason = reason;
    return judgement;
}

struct evidence {
    const struct series *clock;        // each sample's time in milliseconds
    const struct series *const *parts; // the figure is their sum
    size_t part_count;
    struct stretch stretch;        // all the samples that the figure has
    double least_bytes;            // a smaller change is no change
    double telling_bytes;          // a smaller rise is too little to call a leak
    double sample_bytes;           // the sampling interval, if the figure is an estimate
    const struct series *resident; // RSS, if the figure may count memory that is not touched yet; else NULL
};

// Adds the figure to `count` even windows of `stretch`.
void evidence_windows(const struct evidence *evidence, struct stretch stretch, struct window *windows,
                      size_t count);
// The figure's lowest value in `stretch`, which has at least one sample.
double evidence_low(const struct evidence *evidence, struct stretch stretch);
bool evidence_is_constant(const struct evidence *evidence, struct stretch stretch);
double evidence_seconds(const struct evidence *evidence, int64_t sample);
// How far sampling alone could move an estimate of `level` bytes.
double evidence_sampling_error(const struct evidence *evidence, double level);
// The smallest rise at `level` that is neither too little nor sampling error.
double evidence_telling(const struct evidence *evidence, double level);

#define OUTLINE_WINDOWS 96

// The lowest values of many narrow windows: fine enough to show single steps and teeth.
struct outline {
    size_t count;
    int64_t first[OUTLINE_WINDOWS]; // each window's first sample
    double seconds[OUTLINE_WINDOWS], bytes[OUTLINE_WINDOWS];
};

void evidence_outline(const struct evidence *evidence, struct stretch stretch, struct outline *outline);
