#include "analysis/collector_trends.h"

#include "base/checked.h"
#include "trend/verdict.h"

#include <math.h>

#define LEAST_BYTES (128.0 * KIB)
#define LEAST_SHARE 0.005
#define TELLING_BYTES (1.0 * MIB)
#define TELLING_SHARE (1.0 / 16) // of the floor: a healthy program promotes a little with every collection

// Adds what a count has gained to `series`, and returns whether it has gained.
static bool add_gain(struct series *series, int64_t sample, int64_t before, int64_t after)
{
    if (before == UNKNOWN || after <= before)
        return false;
    series_add(series, sample, series_last(series) + ((double)after - (double)before));
    return true;
}

void collector_trends_add(struct collector_trends *trends, const struct collector_state *state,
                          int64_t sample, int64_t elapsed_ms)
{
    const struct collector_state before = trends->latest.kind ? trends->latest : *state;
    trends->latest = *state;
    bool collected = add_gain(&trends->collections, sample, before.collections, state->collections);
    series_add(&trends->due, sample, state->collection_due);
    if (state->kind != COLLECTOR_OF_HEAP)
        return;
    add_gain(&trends->old_collections, sample, before.old_collections, state->old_collections);
    series_add(&trends->used, sample, (double)MAX(0, state->used_bytes));
    if (state->floor_bytes == UNKNOWN || (!collected && trends->floor.points.count))
        return;
    series_add(&trends->floor, sample, (double)state->floor_bytes);
    if (!collected)
        return;
    series_add(&trends->floors, trends->floor_count, (double)state->floor_bytes);
    series_add(&trends->floors_clock, trends->floor_count++, (double)elapsed_ms);
}

void collector_trends_deinit(struct collector_trends *trends)
{
    series_deinit(&trends->collections);
    series_deinit(&trends->old_collections);
    series_deinit(&trends->due);
    series_deinit(&trends->floor);
    series_deinit(&trends->used);
    series_deinit(&trends->floors);
    series_deinit(&trends->floors_clock);
}

struct collections_seen collector_trends_seen(const struct collector_trends *trends, int64_t end)
{
    // Just after a collection the runtime cannot tell yet whether another is due, so look back a little.
    struct window due = {0};
    if (end > 0)
        series_windows(&trends->due, (struct stretch){end - 1 - end / 8, end}, &due, 1);
    return (struct collections_seen){.latest = series_last_change(&trends->collections, end),
                                     .count = series_at(&trends->collections, end - 1),
                                     .due = due.mean > 0};
}

bool collector_trends_is_busy(const struct collector_trends *trends, struct stretch stretch)
{
    return series_last_change(&trends->collections, stretch.to) > stretch.from ||
           series_at(&trends->used, stretch.to - 1) - series_at(&trends->used, stretch.from) > LEAST_BYTES;
}

// Until an old collection has been seen, a climb may be garbage that was promoted. A JVM may put that
// collection off until its heap is nearly full, which is too late to wait for. So its climb is doubted only
// if it has run too long to have grown at this rate all along, and has had old collections that would explain
// why it has not.
static bool may_be_promoted_garbage(const struct collector_trends *trends, double bytes_per_s, int64_t now_ms)
{
    const struct collector_state *state = &trends->latest;
    if (series_last(&trends->old_collections) > 0)
        return false;
    double uptime_s = ((double)now_ms - (double)state->started_ms) / 1000;
    return state->collection_due || (state->old_collections > 0 && state->started_ms != UNKNOWN &&
                                     bytes_per_s * uptime_s > 2 * series_last(&trends->floors));
}

static bool collections_have_ceased(const struct collector_trends *trends, double elapsed_ms)
{
    double last_ms = series_last(&trends->floors_clock);
    return elapsed_ms - last_ms > fmax(elapsed_ms / 4, 4 * last_ms / (double)trends->floor_count);
}

static struct judgement undecided(struct judgement judgement, const char *reason)
{
    judgement.verdict = VERDICT_UNKNOWN;
    judgement.reason = reason;
    return judgement;
}

struct judgement collector_trends_judge(const struct collector_trends *trends, const struct series *clock,
                                        struct stretch whole, int64_t now_ms)
{
    struct judgement judgement = {.bytes_per_s = NAN, .stretch = whole};
    if (trends->latest.collections == UNKNOWN)
        return undecided(judgement, "the collector gives no figures of what it leaves");
    if (whole.to - whole.from < VERDICT_SAMPLES_MIN)
        return undecided(judgement, "too few samples");
    const struct series *floors = &trends->floors;
    double level = series_last(floors);
    judgement =
        garbage_judge_floors(&(struct evidence){.clock = &trends->floors_clock,
                                                .parts = &floors,
                                                .part_count = 1,
                                                .stretch = {0, trends->floor_count},
                                                .least_bytes = fmax(LEAST_BYTES, LEAST_SHARE * level),
                                                .telling_bytes = fmax(TELLING_BYTES, TELLING_SHARE * level)});
    judgement.stretch = whole; // the floors are numbered apart
    if (judgement.verdict != VERDICT_GROWING)
        return judgement;
    if (collections_have_ceased(trends, series_at(clock, whole.to - 1)))
        return undecided(judgement, "it rose, but there has been no collection lately");
    if (may_be_promoted_garbage(trends, judgement.bytes_per_s, now_ms))
        return undecided(judgement, "rising, but it may be garbage: no old collection has tested it");
    if (!judgement.reason)
        judgement.reason = series_last(&trends->old_collections) > 0 ? "by what collections leave"
                                                                     : "by what young collections leave";
    return judgement;
}
