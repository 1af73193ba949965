// The two-halves rule of `meminspect watch`: the mean of a later part of the samples against an earlier one.
#pragma once

#include "base/vec.h"

#include <stdbool.h>

// Up to this many samples the halves are exact. Beyond, their ends move by at most a 2,048th of the run.
#define HALVES_SUMS_MAX 4096

struct halves_rule {
    double allowed_percent;
    unsigned start_percent, stop_percent;
    uint64_t fewest; // samples in a half
};

// Zero-initialised, it is empty.
struct halves {
    uint64_t count, total;
    unsigned shift;
    VEC(uint64_t) sums; // sums[i] is the total of the first i << shift samples
};

struct comparison {
    uint64_t first, second; // the means, truncated
    double percent;         // the change, over the second
};

void halves_add(struct halves *halves, uint64_t value);
// False if a half has too few samples.
bool halves_compare(const struct halves *halves, const struct halves_rule *rule, struct comparison *result);
void halves_deinit(struct halves *halves);
