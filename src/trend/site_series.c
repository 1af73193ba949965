#include "trend/site_series.h"

#include "base/varint.h"

#include <stdbool.h>
#include <string.h>

#define PAGE_SITES 16
#define POINT_BYTES_MAX (3 * VARINT_BYTES_MAX)
#define EXACT_BYTES_MAX (1LL << 53) // a double holds every value up to this

// The bytes lead back from the last point. For each earlier one, the oldest first, they hold the step to the
// next point's sample, doubled, and plus 1 if the mean differs from the low; the step to its low; and then
// that mean.
struct packed_series {
    int64_t last_value;
    uint64_t last_sample : 42, count : 9, size : 13;
    union {
        uint8_t few[sizeof(void *)]; // if they fit
        uint8_t *many;
    };
};

_Static_assert(SERIES_POINTS_MAX < 1 << 9 && SERIES_POINTS_MAX * POINT_BYTES_MAX < 1 << 13,
               "widen the fields");

static const uint8_t *bytes_of(const struct packed_series *packed)
{
    return packed->size > sizeof packed->few ? packed->many : packed->few;
}

static void append_bytes(struct packed_series *packed, const uint8_t *bytes, size_t count)
{
    size_t old = packed->size, size = old + count;
    if (old > sizeof packed->few)
        packed->many = xrealloc(packed->many, size);
    else if (size > sizeof packed->few)
        packed->many = memcpy(xmalloc(size), packed->few, old);
    packed->size = size;
    memcpy((uint8_t *)bytes_of(packed) + old, bytes, count);
}

static void clear(struct packed_series *packed)
{
    if (packed->size > sizeof packed->few)
        free(packed->many);
    *packed = (struct packed_series){0};
}

static uint8_t *put_point(uint8_t *at, const struct series_point *point, const struct series_point *next)
{
    bool has_mean = point->mean != point->low;
    at = varint_put(at, (uint64_t)(next->first - point->first) << 1 | has_mean);
    at = varint_put(at, zigzag((uint64_t)((int64_t)next->low - (int64_t)point->low)));
    return has_mean ? mempcpy(at, &point->mean, sizeof point->mean) : at;
}

static struct series unpack(const struct packed_series *packed)
{
    size_t count = packed->count;
    if (!count)
        return (struct series){0};
    struct series_point *points = xreallocarray(NULL, count, sizeof *points);
    int64_t steps[SERIES_POINTS_MAX], value = packed->last_value;
    const uint8_t *at = bytes_of(packed);
    for (size_t i = 0; i + 1 < count; i++) {
        points[i].first = (int64_t)varint_take(&at);
        steps[i] = (int64_t)unzigzag(varint_take(&at));
        if (points[i].first & 1) {
            memcpy(&points[i].mean, at, sizeof points[i].mean);
            at += sizeof points[i].mean;
        }
    }
    points[count - 1] = (struct series_point){packed->last_sample, (double)value, (double)value};
    for (size_t i = count - 1; i-- > 0;) {
        points[i].low = (double)(value -= steps[i]);
        points[i].mean = points[i].first & 1 ? points[i].mean : points[i].low;
        points[i].first = points[i + 1].first - (points[i].first >> 1);
    }
    return (struct series){{points, count, count}};
}

// Adds the points after the first, which is its last one so far.
static void extend(struct packed_series *packed, const struct series_point *points, size_t count)
{
    uint8_t bytes[SERIES_POINTS_MAX * POINT_BYTES_MAX], *end = bytes;
    for (size_t i = 1; i < count; i++)
        end = put_point(end, &points[i - 1], &points[i]);
    append_bytes(packed, bytes, (size_t)(end - bytes));
    packed->count = MAX(packed->count, 1U) + count - 1;
    packed->last_sample = (uint64_t)points[count - 1].first;
    packed->last_value = (int64_t)points[count - 1].low;
}

static struct packed_series *entry_for(struct site_series *all, uint32_t id)
{
    uint32_t number = id / PAGE_SITES;
    if (!all->latest || all->latest_number != number) {
        all->latest_number = number;
        if (!(all->latest = map_get(&all->pages, number)))
            map_put(&all->pages, number, all->latest = xcalloc(PAGE_SITES, sizeof *all->latest));
    }
    return &all->latest[id % PAGE_SITES];
}

void site_series_add(struct site_series *all, uint32_t id, int64_t sample, int64_t value)
{
    struct packed_series *packed = entry_for(all, id);
    value = MAX(-EXACT_BYTES_MAX, MIN(value, EXACT_BYTES_MAX));
    if (value == packed->last_value)
        return;
    if (packed->count < SERIES_POINTS_MAX) {
        double last = (double)packed->last_value;
        struct series_point points[] = {{packed->last_sample, last, last},
                                        {sample, (double)value, (double)value}};
        extend(packed, points + !packed->count, COUNT_OF(points) - !packed->count);
        return;
    }
    SCOPED(series_deinit) struct series series = unpack(packed);
    series_add(&series, sample, (double)value);
    clear(packed);
    extend(packed, series.points.items, series.points.count);
}

struct series site_series_get(const struct site_series *all, uint32_t id)
{
    const struct packed_series *page = map_get(&all->pages, id / PAGE_SITES);
    return page ? unpack(&page[id % PAGE_SITES]) : (struct series){0};
}

void site_series_deinit(struct site_series *all)
{
    map_each (entry, &all->pages) {
        struct packed_series *page = entry->value;
        for (size_t i = 0; i < PAGE_SITES; i++)
            clear(&page[i]);
        free(page);
    }
    map_deinit(&all->pages);
    all->latest = NULL;
}
