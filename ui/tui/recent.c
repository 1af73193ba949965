#include "tui/recent.h"

#include "tui/view.h"

#include <math.h>
#include <string.h>

#define RATE_POINTS 6

struct moment {
    double elapsed_s, rss_bytes, live_bytes, allocs;
};

// Rings: tick N is at N modulo the size.
struct rings {
    size_t ticks, counted_ticks; // the second: since the last reset
    uint32_t resets;
    struct moment moments[RECENT_POINTS];
};

static const struct slot_type rings_slot = {.size = sizeof(struct rings)};
static bool started;

static struct rings *recent_of(struct target *target)
{
    struct rings *recent = target_slot(target, &rings_slot);
    if (recent->resets != target->snapshot.stats.resets) {
        recent->resets = target->snapshot.stats.resets;
        recent->counted_ticks = 0;
    }
    return recent;
}

static const struct moment *moment_back(const struct rings *recent, size_t ago)
{
    return &recent->moments[(recent->ticks - 1 - ago) % RECENT_POINTS];
}

static void note(struct target *target)
{
    const struct snapshot *snapshot = &target->snapshot;
    if (!started || !target_can(target, TARGET_LIVE) || *snapshot->ended)
        return;
    struct rings *recent = recent_of(target);
    recent->moments[recent->ticks++ % RECENT_POINTS] =
        (struct moment){.elapsed_s = (double)snapshot->elapsed_ms / 1000,
                        .rss_bytes = snapshot->rss_bytes == UNKNOWN ? NAN : (double)snapshot->rss_bytes,
                        .live_bytes = (double)snapshot->stats.live_bytes,
                        .allocs = (double)snapshot->stats.allocs};
    recent->counted_ticks += snapshot->counted;
}

static void ticked(struct inspection *inspection)
{
    vec_each (target, &inspection->targets)
        note(*target);
}

void recent_start(struct inspection *inspection)
{
    started = true;
    ticked(inspection);
}

static struct stretch last_samples(struct stretch stretch, size_t max)
{
    return (struct stretch){MAX(stretch.from, stretch.to - (int64_t)max), stretch.to};
}

// A recording is played up to its snapshot, so its trends end there.
static size_t recorded(struct target *target, enum subject subject, double *values, size_t max)
{
    struct history history = trends_history(trends_of(target), subject);
    return series_means(history.series, last_samples(history.stretch, max), values, max);
}

size_t recent_total(struct target *target, enum subject subject, double *values, size_t max)
{
    if (!target_can(target, TARGET_LIVE))
        return recorded(target, subject, values, max);
    const struct rings *recent = recent_of(target);
    bool rss = subject == SUBJECT_RSS;
    size_t count = MIN(MIN(max, RECENT_POINTS), rss ? recent->ticks : recent->counted_ticks);
    for (size_t ago = 0; ago < count; ago++)
        values[count - 1 - ago] =
            rss ? moment_back(recent, ago)->rss_bytes : moment_back(recent, ago)->live_bytes;
    return count;
}

size_t recent_site(struct target *target, uint32_t site, double *values, size_t max)
{
    const struct stats *stats = &target->snapshot.stats;
    const struct site_stats *row = stats_site(stats, site);
    size_t count = 0;
    memset(values, 0, max * sizeof *values);
    if (!row)
        return 0;
    const struct trends *trends = trends_of(target);
    struct stretch stretch = last_samples(trends_counted(trends), MIN(max, SPARK_POINTS));
    stats_each_part (part, stats, row) {
        double more[SPARK_POINTS];
        count = trends_site_means(trends, part->id, stretch, more, SPARK_POINTS);
        for (size_t i = 0; i < count; i++)
            values[i] += more[i];
    }
    return count;
}

struct rates recent_rates(struct target *target)
{
    struct rates rates = {NAN, NAN, NAN};
    const struct rings *recent = recent_of(target);
    if (recent->ticks < 2 || *target->snapshot.ended || target->inspection->left)
        return rates;
    const struct moment *now = moment_back(recent, 0),
                        *then = moment_back(recent, MIN(RATE_POINTS, recent->ticks) - 1);
    rates.rss_bytes_per_s = (now->rss_bytes - then->rss_bytes) / (now->elapsed_s - then->elapsed_s);
    if (recent->counted_ticks < 2)
        return rates;
    then = moment_back(recent, MIN(RATE_POINTS, recent->counted_ticks) - 1);
    rates.live_bytes_per_s = (now->live_bytes - then->live_bytes) / (now->elapsed_s - then->elapsed_s);
    rates.allocs_per_s = (now->allocs - then->allocs) / (now->elapsed_s - then->elapsed_s);
    return rates;
}

static const struct extension recent_extension = {.stage = STAGE_ANALYSES, .ticked = ticked};
REGISTER(extensions, recent_extension);
