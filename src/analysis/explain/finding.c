#include "analysis/explain/finding.h"

#include "base/units.h"

#include <math.h>
#include <string.h>

#define UNSEEN_SHARE 2000 // of a size: too little to change its digits
#define HORIZON_S 3600    // a leak is as important as what it will have taken by then

const char *const finding_kind_names[FINDING_KINDS] = {
    [FINDING_OOM] = "oom",
    [FINDING_GROWING] = "growing",
    [FINDING_SPIKE] = "spike",
    [FINDING_HELD] = "held",
    [FINDING_LOST] = "lost",
    [FINDING_FREE] = "free",
    [FINDING_THREADS] = "threads",
    [FINDING_MAPPINGS] = "mappings",
    [FINDING_SHARED] = "shared",
    [FINDING_FILES] = "files",
    [FINDING_UNSHARED] = "unshared",
    [FINDING_CGROUP] = "cgroup",
    [FINDING_UNEXPLAINED] = "unexplained",
};

void observation_init(struct observation *observation, struct target *target, struct findings *findings)
{
    static const struct survey none = {.rss_bytes = UNKNOWN};
    const struct surveys *surveys = surveys_of(target);
    *observation =
        (struct observation){.target = target,
                             .surveys = surveys,
                             .latest = surveys->count ? &surveys->taken[surveys->count - 1] : &none,
                             .findings = findings};
    if (trends_of(target)->samples && !target_can(target, TARGET_SAVED))
        verdicts_list(target, &observation->verdicts);
    for (size_t i = 0; i < COUNT_OF(observation->wholes); i++)
        observation->wholes[i] =
            (struct assessment){.judgement.bytes_per_s = NAN, .bytes = UNKNOWN, .time_left_ms = NAN};
    assessments_each (verdict, &observation->verdicts) {
        if (verdict->site)
            break;
        observation->wholes[verdict->subject] = *verdict;
    }
}

void observation_deinit(struct observation *observation)
{
    assessment_list_deinit(&observation->verdicts);
}

const struct assessment *observation_verdict(const struct observation *observation, enum subject subject)
{
    return &observation->wholes[subject];
}

bool observation_has_collector(const struct observation *observation)
{
    const struct collector_state *collector = &observation->target->snapshot.collector;
    const struct runtime *runtime = target_runtime(observation->target);
    if (collector->kind == COLLECTOR_NONE) // a core tells nothing of its state
        return runtime && runtime->read_collector;
    return collector->kind != COLLECTOR_OF_BLOCKS || collector->collection_due;
}

double observation_ms(const struct observation *observation)
{
    const struct trends *trends = trends_of(observation->target);
    return series_last(&trends->clock) - series_at(&trends->clock, 0);
}

const char *observation_size(const struct observation *observation, uint64_t bytes)
{
    int64_t rss_bytes = observation->latest->rss_bytes;
    struct short_text size = format_size((double)bytes);
    // Blocks that were never written count for their holder, and not in RSS.
    if (rss_bytes <= 0 || bytes > (uint64_t)rss_bytes || bytes < (uint64_t)rss_bytes / 100)
        return findings_format(observation->findings, "%s", size.text);
    return findings_format(observation->findings, "%s (%.0f%%)", size.text,
                           100 * (double)bytes / (double)rss_bytes);
}

void observation_find(const struct observation *observation, struct finding finding)
{
    struct notes *text = &observation->findings->text;
    finding.target = observation->target;
    finding.subject = notes_keep(text, finding.subject);
    finding.location = notes_keep(text, finding.stack ? stack_location(finding.stack) : finding.location);
    if (!finding.importance)
        finding.importance = (double)finding.bytes + HORIZON_S * finding.bytes_per_s;
    vec_push(&observation->findings->list, finding);
}

static bool is_same(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool observation_has_found(const struct observation *observation, const char *subject, const char *location)
{
    vec_each (finding, &observation->findings->list)
        if (finding->target == observation->target &&
            (is_same(finding->subject, subject) || is_same(finding->location, location)))
            return true;
    return false;
}

const char *observation_describe_holder(const struct observation *observation, const struct holder *holder)
{
    const struct holder_content *largest = holder->contents;
    const char *size = observation_size(observation, (uint64_t)holder->retained_bytes);
    bool shared = holder->kind == HOLDER_SHARED; // its name is long, and may be cut: it comes last
    scoped_free char *text = shared ? xstrdup(size) : xasprintf("%s holds %s", holder->name, size);
    if (holder->guessed_bytes > holder->retained_bytes / UNSEEN_SHARE)
        text_append(&text, " (%s of it guessed)",
                    observation_size(observation, (uint64_t)holder->guessed_bytes));
    size_t bare_length = strlen(text);
    if (largest->type && largest->bytes >= holder->retained_bytes / 2)
        text_append(&text, ", %sin %s %s%s",
                    largest->bytes < holder->retained_bytes / 10 * 9 ? "mostly " : "",
                    format_count(largest->count).text, largest->type,
                    strcmp(largest->type, "bytes") == 0 ? " objects" : "");
    else if (holder->retained_count > 0)
        text_append(&text, ", in %s objects", format_count(holder->retained_count).text);
    if (shared)
        text_append(&text, "%s is %s", strlen(text) > bare_length ? "," : "", holder->name);
    return notes_keep(&observation->findings->text, text);
}

const char *observation_holder_command(const struct observation *observation, const struct holder_list *list,
                                       const struct holder *holder)
{
    bool beside_runtime = list == &observation->latest->native && *observation->target->snapshot.runtime;
    return findings_format(observation->findings, "holders %#lx%s", holder->id,
                           beside_runtime ? " native" : "");
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return COMPARE(b->importance, a->importance) ?: COMPARE(a->kind, b->kind) ?: COMPARE(a->target->snapshot.pid, b->target->snapshot.pid);
}

void findings_sort(struct findings *findings)
{
    vec_sort(&findings->list, compare_findings);
}

void findings_deinit(struct findings *findings)
{
    vec_deinit(&findings->list);
    notes_deinit(&findings->text);
}
