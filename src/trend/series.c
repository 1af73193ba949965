#include "trend/series.h"

#include <math.h>

// A point may be as wide as its age to the power of 3/4, scaled so that this many such widths span the
// series. That keeps the oldest points within a 24th of the whole, and the newest within a few samples.
#define WIDTHS 96.0

static void thin(struct series *series)
{
    struct series_point *points = series->points.items;
    size_t last = series->points.count - 1, kept = 0;
    int64_t now = points[last].first;
    double scale = 4 * pow((double)(now - points[0].first), 0.25) / WIDTHS;
    for (size_t i = 1; i < last; i++) {
        struct series_point *into = &points[kept];
        double own = (double)(points[i + 1].first - points[i].first);
        double both = (double)(points[i + 1].first - into->first);
        if (both > scale * pow((double)(now - into->first), 0.75)) {
            points[++kept] = points[i];
        } else {
            into->low = MIN(into->low, points[i].low);
            into->mean += (points[i].mean - into->mean) * own / both;
        }
    }
    points[++kept] = points[last];
    series->points.count = kept + 1;
}

void series_add(struct series *series, int64_t sample, double value)
{
    if (value == series_last(series))
        return;
    if (series->points.count == SERIES_POINTS_MAX)
        thin(series);
    vec_push(&series->points, (struct series_point){.first = sample, .low = value, .mean = value});
}

double series_last(const struct series *series)
{
    return series->points.count ? series->points.items[series->points.count - 1].mean : 0;
}

double series_at(const struct series *series, int64_t sample)
{
    size_t count = vec_count_up_to(&series->points, first, sample);
    return count ? series->points.items[count - 1].low : 0;
}

int64_t series_last_change(const struct series *series, int64_t end)
{
    size_t count = vec_count_up_to(&series->points, first, end - 1);
    return count ? series->points.items[count - 1].first : -1;
}

void series_deinit(struct series *series)
{
    vec_deinit(&series->points);
}

void series_windows(const struct series *series, struct stretch stretch, struct window *windows, size_t count)
{
    const struct series_point *points = series->points.items;
    struct series_point current = {0};
    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t from = stretch.from + (stretch.to - stretch.from) * (int64_t)i / (int64_t)count;
        int64_t to = stretch.from + (stretch.to - stretch.from) * (int64_t)(i + 1) / (int64_t)count;
        double low = INFINITY, sum = 0;
        for (int64_t at = from, until; at < to; at = until) {
            while (next < series->points.count && points[next].first <= at)
                current = points[next++];
            until = next < series->points.count ? MIN(to, points[next].first) : to;
            low = MIN(low, current.low);
            sum += current.mean * (double)(until - at);
        }
        windows[i].low += low;
        windows[i].mean += sum / (double)(to - from);
    }
}

int64_t series_before_collapse(const struct series *series, struct stretch stretch)
{
    int64_t eighth = (stretch.to - stretch.from) / 8, start = stretch.to - eighth, end = start;
    if (!eighth)
        return stretch.to;
    struct window before = {0};
    series_windows(series, (struct stretch){start - eighth, start}, &before, 1);
    if (series_last(series) >= before.low)
        return stretch.to;
    double peak = before.mean;
    vec_each (point, &series->points) {
        if (point->first >= start - 1 && point->low >= peak) {
            peak = point->low;
            end = point->first + 1;
        }
    }
    return end;
}

size_t series_means(const struct series *series, struct stretch stretch, double *means, size_t max)
{
    size_t count = MIN(max, (size_t)(stretch.to - stretch.from));
    scoped_free struct window *windows = xcalloc(count, sizeof *windows);
    series_windows(series, stretch, windows, count);
    for (size_t i = 0; i < count; i++)
        means[i] = windows[i].mean;
    return count;
}
