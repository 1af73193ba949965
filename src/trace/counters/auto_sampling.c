#include "trace/counters/auto_sampling.h"

#include "agent/counting/throttle.h"
#include "base/clock.h"

#include <math.h>

#define READING_LEAST_MS 200
#define CALM_MS 2000
#define RELAPSE_MS 30000 // a rise this soon shows that the interval was lowered too early
#define RELAPSES_MAX 5
#define MARGIN 2 // an interval must cost this many times less than would raise it

// The shortest interval that is cheap enough, by what recording costs at the present one.
static uint64_t affordable_interval(uint64_t interval, double recording_percent, double exact_percent)
{
    if (MARGIN * exact_percent < (double)throttle_percent(0))
        return 0;
    for (; interval / 2 >= THROTTLE_INTERVAL_MIN; interval /= 2) {
        recording_percent *= 2;
        if (MARGIN * recording_percent >= (double)throttle_percent(interval / 2))
            break;
    }
    return interval;
}

static void note_rise(struct auto_sampling *sampling, uint64_t now_ms)
{
    if (sampling->lowered_ms)
        sampling->relapses =
            now_ms - sampling->lowered_ms < RELAPSE_MS ? MIN(sampling->relapses + 1, RELAPSES_MAX) : 0;
    sampling->lowered_ms = sampling->calm_since_ms = 0;
}

// `affordable` would have done since the last reading.
static uint64_t follow_calm(struct auto_sampling *sampling, uint64_t interval, uint64_t affordable,
                            uint64_t now_ms)
{
    if (affordable >= interval) {
        sampling->calm_since_ms = 0;
        return interval;
    }
    sampling->calm_interval = sampling->calm_since_ms ? MAX(sampling->calm_interval, affordable) : affordable;
    sampling->calm_since_ms = sampling->calm_since_ms ?: sampling->read_ms;
    if (now_ms - sampling->calm_since_ms < (uint64_t)CALM_MS << sampling->relapses)
        return interval;
    sampling->calm_since_ms = 0;
    sampling->lowered_ms = now_ms;
    return sampling->calm_interval;
}

uint64_t auto_sampling_update(struct auto_sampling *sampling, struct region_cost cost, uint64_t interval,
                              uint64_t now_ms)
{
    if (!sampling->read_ms)
        *sampling = (struct auto_sampling){.read_ms = now_ms,
                                           .read = cost,
                                           .interval = interval,
                                           .cost_percent = NAN,
                                           .exact_cost_percent = NAN};
    if (now_ms - sampling->read_ms < READING_LEAST_MS)
        return interval;
    double percent_ns = (double)(now_ms - sampling->read_ms) * NS_PER_MS / 100;
    double recording = (double)(cost.recording_ns - sampling->read.recording_ns) / percent_ns;
    sampling->cost_percent = recording + (double)(cost.skipping_ns - sampling->read.skipping_ns) / percent_ns;
    sampling->exact_cost_percent = recording + (double)(cost.saved_ns - sampling->read.saved_ns) / percent_ns;
    if (interval > sampling->interval)
        note_rise(sampling, now_ms);
    else
        interval =
            follow_calm(sampling, interval,
                        affordable_interval(interval, recording, sampling->exact_cost_percent), now_ms);
    sampling->read_ms = now_ms;
    sampling->read = cost;
    return sampling->interval = interval;
}

void auto_sampling_steer(struct auto_sampling *sampling, volatile struct region *head,
                         struct sampling_stats *stats)
{
    uint64_t interval = head->control.sample_bytes;
    *stats = (struct sampling_stats){.automatic = head->control.automatic, .bytes = (int64_t)interval};
    if (!stats->automatic)
        return;
    uint64_t wanted = auto_sampling_update(sampling, head->cost, interval, clock_now_ms());
    wanted = MAX(wanted, head->control.thinned_sample_bytes);
    if (wanted < interval && __sync_bool_compare_and_swap(&head->control.sample_bytes, interval, wanted)) {
        head->cost.paid_until_ns = 0;
        head->usage.thin_bytes = 0; // if memory is short, the agent thins itself at once
        stats->bytes = (int64_t)wanted;
    }
    stats->cost_percent = round(10 * sampling->cost_percent) / 10;
    stats->exact_cost_percent = round(10 * sampling->exact_cost_percent) / 10;
}
