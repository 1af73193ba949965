// A leak by the ages of a site's blocks. Churn can hide a slow leak in the live bytes, but not here: the
// blocks that it leaves behind are far older than any that the site has freed, and were born at every time.
#pragma once

#include <stdbool.h>

#define SURVIVAL_BINS 8

struct survival {
    double youngest_ms, oldest_ms; // the ages that count
    double bytes[SURVIVAL_BINS];
};

// For a site that has been followed for `span_ms`. False if its freed blocks lived too long for age to single
// out a leak.
bool survival_init(struct survival *survival, double span_ms, double max_life_ms);
void survival_add(struct survival *survival, double age_ms, double bytes);
// Bytes a second that are left behind; 0 unless that has gone on throughout.
double survival_rate(const struct survival *survival);
