#include "trend/evidence.h"

#include <math.h>

#define SAMPLING_SIGMAS 3

void evidence_windows(const struct evidence *evidence, struct stretch stretch, struct window *windows,
                      size_t count)
{
    for (size_t i = 0; i < evidence->part_count; i++)
        series_windows(evidence->parts[i], stretch, windows, count);
}

double evidence_low(const struct evidence *evidence, struct stretch stretch)
{
    struct window whole = {0};
    evidence_windows(evidence, stretch, &whole, 1);
    return whole.low;
}

bool evidence_is_constant(const struct evidence *evidence, struct stretch stretch)
{
    for (size_t i = 0; i < evidence->part_count; i++) {
        const struct series *series = evidence->parts[i];
        if (series->points.count && series->points.items[series->points.count - 1].first > stretch.from)
            return false;
    }
    return true;
}

double evidence_seconds(const struct evidence *evidence, int64_t sample)
{
    return series_at(evidence->clock, sample) / 1000;
}

double evidence_sampling_error(const struct evidence *evidence, double level)
{
    return SAMPLING_SIGMAS * sqrt(fabs(level) * evidence->sample_bytes);
}

double evidence_telling(const struct evidence *evidence, double level)
{
    return fmax(fmax(evidence->least_bytes, evidence->telling_bytes),
                evidence_sampling_error(evidence, level));
}

void evidence_outline(const struct evidence *evidence, struct stretch stretch, struct outline *outline)
{
    struct window times[OUTLINE_WINDOWS] = {0}, values[OUTLINE_WINDOWS] = {0};
    int64_t length = stretch.to - stretch.from;
    size_t count = outline->count = (size_t)MIN(OUTLINE_WINDOWS, length);
    series_windows(evidence->clock, stretch, times, count);
    evidence_windows(evidence, stretch, values, count);
    for (size_t i = 0; i < count; i++) {
        outline->first[i] = stretch.from + length * (int64_t)i / (int64_t)count;
        outline->seconds[i] = times[i].low / 1000;
        outline->bytes[i] = values[i].low;
    }
}
