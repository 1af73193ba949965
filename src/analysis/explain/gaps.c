#include "analysis/explain/gaps.h"

#include "base/units.h"
#include "runtime/unseen_runtimes.h"
#include "trend/verdict.h"

static void add_gap(const struct observation *observation, uint64_t bytes, const char *subject,
                    const char *headline, const char *evidence, const char *command)
{
    observation_find(observation,
                     (struct finding){.kind = FINDING_UNEXPLAINED,
                                      .bytes = (int64_t)bytes,
                                      .importance = 1 + (double)bytes / 2,
                                      .subject = subject,
                                      .headline = headline,
                                      .evidence = notes_keep(&observation->findings->text, evidence),
                                      .command = command});
}

static uint64_t explained_bytes(const struct observation *observation)
{
    uint64_t bytes = 0;
    vec_each (finding, &observation->findings->list)
        bytes += finding->target == observation->target ? (uint64_t)MAX(0, finding->bytes) : 0;
    return bytes;
}

// A recording, a process that has ended, or one that there was no time for.
static void find_unsurveyed(const struct observation *observation)
{
    const struct target *target = observation->target;
    uint64_t rss_bytes = (uint64_t)series_last(&trends_of(observation->target)->rss);
    uint64_t bytes = rss_bytes - MIN(rss_bytes, explained_bytes(observation));
    if (bytes < LARGE_BYTES_MIN || bytes < rss_bytes / 3)
        return;
    const char *reason = !target_can(target, TARGET_LIVE)
                             ? "a recording has holders only if `explain` or `holders` ran meanwhile"
                         : *target->snapshot.ended ? "the process ended before its heap was read"
                                                   : "its heap was not read";
    add_gap(observation, bytes, "rss",
            findings_format(observation->findings, "%s of its RSS has no known holder",
                            format_size((double)bytes).text),
            reason, target_can(target, TARGET_STOPPABLE) ? "explain" : "sites");
}

static void find_unread_heap(const struct observation *observation)
{
    const struct survey *survey = observation->latest;
    const uint64_t *parts = survey->split.parts.bytes;
    struct findings *findings = observation->findings;
    if (survey->failure.kind) {
        uint64_t bytes = !survey->has_split    ? (uint64_t)MAX(0, survey->rss_bytes)
                         : survey->has_runtime ? parts[PART_MALLOC_USED]
                                               : parts[PART_MALLOC_USED] + parts[PART_RUNTIME];
        add_gap(observation, bytes, "holders",
                findings_format(findings, "The holders of %s could not be found",
                                observation_size(observation, bytes)),
                survey->failure.kind == ERROR_CANCELLED ? "it was interrupted"
                                                        : error_text(&survey->failure).text,
                survey->failure.kind == ERROR_FAILED && !survey->has_split ? "doctor" : "holders");
    } else if (survey->split.unwalked.kind) {
        // Go without cgo has no malloc, and the rest is its collector's tables.
        if (runtime_without_malloc(&observation->target->modules) &&
            !survey_is_large(survey, parts[PART_ANONYMOUS]))
            return;
        add_gap(observation, parts[PART_ANONYMOUS], part_names[PART_ANONYMOUS],
                findings_format(findings, "%s is in a heap that could not be read",
                                observation_size(observation, parts[PART_ANONYMOUS])),
                error_text(&survey->split.unwalked).text, "maps 10 by rss_bytes");
    } else if (survey->native.notes.incomplete && survey->native.notes.lines.count) {
        add_gap(observation, 0, "heap", "A part of its heap could not be read",
                survey->native.notes.lines.items[0], "heap");
    } else if (!survey->has_split && !survey->has_native && !survey->has_runtime) {
        find_unsurveyed(observation);
    }
}

static bool is_traced(const struct snapshot *snapshot)
{
    return snapshot->counted || (snapshot->profiled && !*snapshot->allocator);
}

static void find_untraced(const struct observation *observation)
{
    const struct target *target = observation->target;
    const struct stats *stats = &target->snapshot.stats;
    if (target_can(target, TARGET_SAVED)) {
        vec_each (caveat, &target->caveats.lines)
            add_gap(observation, 0, "core", "The core does not show everything", *caveat, "status");
    } else if (trends_of(observation->target)->samples < VERDICT_SAMPLES_MIN) {
        add_gap(observation, 0, "growth", "It was not watched for long enough to tell whether it grows", NULL,
                "explain");
    } else if (target_can(target, TARGET_LIVE | TARGET_READABLE) && !target->options->no_inject &&
               (target->withdrawn || !is_traced(&target->snapshot)) && !*target->snapshot.ended) {
        add_gap(observation, 0, "sites", "Its allocations could not be traced, so no line can be named",
                error_text(&target->refusal).text, "doctor");
    } else if (stats->dropped) {
        add_gap(observation, 0, "sites", "Some allocations were not counted",
                "the agent had no room for them", "summary");
    }
}

// Its heap is anonymous memory like any other, so not even its size is known.
static void find_unseen_runtime(const struct observation *observation)
{
    const struct unseen_runtime *unseen = unseen_runtime_find(&observation->target->modules);
    if (unseen)
        add_gap(observation, 0, unseen->name, unseen->invisible, unseen->remedy, "rss");
}

void gaps_find(const struct observation *observation)
{
    find_unread_heap(observation);
    find_unseen_runtime(observation);
    find_untraced(observation);
}
