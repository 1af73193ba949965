#include "analysis/explain/peaks.h"

#include "base/units.h"
#include "inspection/oom_kill.h"

#include <math.h>

#define WINDOWS 128
#define GARBAGE_BYTES (96 * MIB) // what a script may pile up between two collections
#define UNSEEN_SPIKE_WEIGHT 0.5  // one that may be long past
#define PEAK_SIGMAS 6            // a sampled peak is the highest of very many estimates

#define SIZE(bytes) format_size((double)(bytes)).text

static const struct site_stats *largest_site(const struct stats *stats)
{
    const struct site_stats *largest = NULL;
    bool mapped = stats->mmap_bytes > 2 * stats->live_bytes;
    vec_each (site, &stats->sites)
        if (!site->managed && site->mapping == mapped &&
            site->live_bytes > (largest ? largest->live_bytes : 0))
            largest = site;
    return largest;
}

void peaks_find_oom(const struct observation *observation)
{
    const struct snapshot *snapshot = &observation->target->snapshot;
    enum oom_verdict verdict = oom_kill_verdict(snapshot);
    if (verdict == OOM_NO)
        return;
    const struct site_stats *site = largest_site(&snapshot->stats);
    const char *killed = verdict == OOM_YES ? "Killed for memory" : "Probably killed for memory";
    double last_rss = series_last(&trends_of(observation->target)->rss);
    struct finding finding = {.kind = FINDING_OOM,
                              .importance = INFINITY,
                              .bytes = site ? site->live_bytes : (int64_t)last_rss,
                              .subject = site ? stack_location(site->stack) : "rss",
                              .evidence = snapshot->ended,
                              .stack = site ? site->stack : NULL,
                              .command = site ? "sites full 3" : "trend",
                              .estimated = snapshot->stats.estimated};
    finding.headline = site ? findings_format(observation->findings, "%s: %s held %s then", killed,
                                              finding.subject, SIZE(site->live_bytes))
                            : findings_format(observation->findings, "%s: its RSS was last seen at %s",
                                              killed, SIZE(last_rss));
    observation_find(observation, finding);
}

// The most by which the figure was ever below an earlier value. `peak` is its true highest.
static double deepest_fall(struct history history, double peak)
{
    double means[WINDOWS], highest = 0, fall = peak - series_last(history.series);
    size_t count = series_means(history.series, history.stretch, means, WINDOWS);
    for (size_t i = 0; i < count; i++) {
        highest = MAX(highest, means[i]);
        fall = MAX(fall, highest - means[i]);
    }
    return fall;
}

static bool is_spike(const struct observation *observation, double fall, double highest_rss)
{
    bool has_garbage = observation->target->snapshot.collector.kind != COLLECTOR_NONE;
    return fall >= (has_garbage ? GARBAGE_BYTES : LARGE_BYTES_MIN) && fall >= highest_rss / 3;
}

// By how far each site has been below its share of the peak.
static const struct site_stats *spiking_site(const struct observation *observation)
{
    const struct site_stats *largest = NULL;
    double most = 0;
    struct trends *trends = trends_of(observation->target);
    vec_each (site, &observation->target->snapshot.stats.sites) {
        if (!site_is_malloc(site) || (double)site->at_peak_bytes <= most)
            continue;
        SCOPED(series_deinit) struct series series = site_series_get(&trends->sites, site->id);
        double fall =
            deepest_fall((struct history){&series, trends_counted(trends)}, (double)site->at_peak_bytes);
        if (fall > most) {
            most = fall;
            largest = site;
        }
    }
    return largest;
}

static bool find_counted_spike(const struct observation *observation)
{
    const struct snapshot *snapshot = &observation->target->snapshot;
    struct trends *trends = trends_of(observation->target);
    if (!snapshot->counted || snapshot->stats.peak_bytes == UNKNOWN || !trends->counted_to)
        return false;
    double peak = (double)snapshot->stats.peak_bytes;
    double fall = deepest_fall(trends_history(trends, SUBJECT_HEAP), MAX(peak, series_last(&trends->heap)));
    double noise = PEAK_SIGMAS * sqrt(fmax(0, peak) * (double)trends->sample_bytes);
    const struct site_stats *site =
        is_spike(observation, fall - noise, series_last(&trends->rss)) ? spiking_site(observation) : NULL;
    if (!site)
        return false;
    observation_find(
        observation,
        (struct finding){.kind = FINDING_SPIKE,
                         .bytes = site->at_peak_bytes,
                         .importance = 2 * fall, // above the free memory that it leaves behind
                         .subject = stack_location(site->stack),
                         .headline = findings_format(observation->findings, "A spike: %s held %s at the peak",
                                                     stack_location(site->stack), SIZE(site->at_peak_bytes)),
                         .evidence =
                             findings_format(observation->findings,
                                             "the traced blocks reached %s, and have fallen by %s since",
                                             SIZE(peak), SIZE(fall)),
                         .stack = site->stack,
                         .command = "sites peak",
                         .needs_time = true,
                         .estimated = snapshot->stats.estimated});
    return true;
}

// The kernel keeps the highest RSS that the process ever had.
static void find_rss_spike(const struct observation *observation)
{
    struct target *target = observation->target;
    struct history history = trends_history(trends_of(target), SUBJECT_RSS);
    scoped_free char *status =
        target_can(target, TARGET_LIVE) ? process_read_file(&target->process, "status") : NULL;
    double now = series_last(history.series), seen = deepest_fall(history, now);
    double ever = (double)status_number(status, "VmHWM") - (double)status_number(status, "VmRSS");
    double fall = MAX(seen, ever);
    if (!is_spike(observation, fall / 2, now + fall) || verdicts_has_runtime_heap(target))
        return;
    bool recent = seen >= fall / 2;
    observation_find(
        observation,
        (struct finding){
            .kind = FINDING_SPIKE,
            .bytes = (int64_t)fall,
            .importance = recent ? fall : UNSEEN_SPIKE_WEIGHT * fall,
            .subject = "rss",
            .headline = findings_format(observation->findings,
                                        "A spike: its RSS has been %s higher, and has come down", SIZE(fall)),
            .evidence =
                !recent ? "that is the kernel's record of its highest; what held the memory was not traced"
                        : "no traced site accounts for it",
            .command = "sites peak",
            .needs_time = true});
}

void peaks_find_spike(const struct observation *observation)
{
    if (trends_of(observation->target)->samples && !target_can(observation->target, TARGET_SAVED) &&
        !find_counted_spike(observation))
        find_rss_spike(observation);
}
