// One figure's history in bounded memory: older samples are merged, and a value that holds costs nothing.
// Samples are numbered from 0. Their times are a series too.
#pragma once

#include "base/vec.h"

#define SERIES_POINTS_MAX 256

// Stands for the samples from `first` up to the next point's.
struct series_point {
    int64_t first;
    double low, mean;
};

// Zero-initialised, it is empty. It reads as 0 before its first point, and its last value holds for ever.
struct series {
    VEC(struct series_point) points;
};

// `sample` must be higher than in any earlier call.
void series_add(struct series *series, int64_t sample, double value);
double series_last(const struct series *series);
// The value of one sample; after merging, the lowest of its neighbours.
double series_at(const struct series *series, int64_t sample);
// The latest sample before `end` at which the value changed; -1 if there is none.
int64_t series_last_change(const struct series *series, int64_t end);
void series_deinit(struct series *series);

// The samples in [from, to).
struct stretch {
    int64_t from, to;
};

struct window {
    double low, mean;
};

// Cuts `stretch` into `count` even windows, no more than it has samples, and adds the series to each window.
void series_windows(const struct series *series, struct stretch stretch, struct window *windows,
                    size_t count);
// Where `stretch` ends without its final collapse: if the series ends below all of the seventh eighth, just
// after its peak in the last eighth.
int64_t series_before_collapse(const struct series *series, struct stretch stretch);
// The means of up to `max` even windows of `stretch`, for a chart. Returns how many.
size_t series_means(const struct series *series, struct stretch stretch, double *means, size_t max);
