#include "analysis/verdicts.h"

#include "analysis/trends.h"
#include "base/checked.h"

#include <math.h>
#include <string.h>

#define PROCESS_LEAST_BYTES (128.0 * KIB) // the kernel's RSS counters lag by about this much
#define PROCESS_LEAST_SHARE 0.005
#define COUNTED_LEAST_BYTES 256.0
#define TELLING_SHARE 0.0025 // of RSS
#define TELLING_BYTES_MAX (64.0 * KIB)
#define PLAIN_BYTES (1.0 * MIB) // growth that would show in RSS or VSZ

#define REPLACING "RSS and VSZ do not follow: it may be replacing older blocks"

const char *subject_name(enum subject subject)
{
    static const char *const names[] = {
        [SUBJECT_RSS] = "rss", [SUBJECT_VSZ] = "vsz", [SUBJECT_HEAP] = "heap", [SUBJECT_SITE] = "site"};
    return names[subject];
}

static struct finding judge_size(const struct trends *trends, enum subject subject, int64_t bytes)
{
    const struct series *series = subject == SUBJECT_RSS ? &trends->rss : &trends->vsz;
    struct evidence evidence = {
        .clock = &trends->clock,
        .parts = &series,
        .part_count = 1,
        .stretch = trends_whole(trends),
        .least_bytes = MAX(PROCESS_LEAST_BYTES, PROCESS_LEAST_SHARE * series_last(series)),
    };
    return (struct finding){.subject = subject, .judgement = verdict_judge(&evidence), .bytes = bytes};
}

double verdicts_telling_bytes(struct target *target)
{
    return MIN(TELLING_BYTES_MAX, TELLING_SHARE * series_last(&trends_of(target)->rss));
}

static struct judgement judge_counted(struct target *target, const struct series *const *parts, size_t count,
                                      double telling_bytes)
{
    const struct trends *trends = trends_of(target);
    return verdict_judge(&(struct evidence){.clock = &trends->clock,
                                            .parts = parts,
                                            .part_count = count,
                                            .stretch = trends_counted(trends),
                                            .least_bytes = COUNTED_LEAST_BYTES,
                                            .telling_bytes = telling_bytes,
                                            .sample_bytes = (double)MAX(0, target->snapshot.sample_bytes)});
}

// From the first third of the stretch to the last.
static double change(const struct series *series, struct stretch stretch)
{
    struct window thirds[3] = {0};
    series_windows(series, stretch, thirds, COUNT_OF(thirds));
    return thirds[2].mean - thirds[0].mean;
}

// The agent does not see the frees of blocks from before the attach, so a full cache that turns over looks
// like growth until it has turned over once. Then the process itself does not grow.
static bool may_be_replacing(const struct trends *trends, const struct judgement *judgement,
                             double max_life_ms)
{
    double span_ms = change(&trends->clock, judgement->stretch),
           rise = judgement->bytes_per_s * span_ms / 1000;
    double seen = MAX(change(&trends->rss, judgement->stretch), change(&trends->vsz, judgement->stretch));
    return seen < rise / 4 && (rise >= PLAIN_BYTES || max_life_ms >= span_ms / 2);
}

static void doubt(struct judgement *judgement)
{
    judgement->verdict = VERDICT_UNKNOWN;
    judgement->reason = REPLACING;
}

struct member {
    const struct site_stats *site;
    const char *location; // NULL unless sites are judged by location
};

static struct finding judge_sites(struct target *target, const struct member *members, size_t count)
{
    struct trends *trends = trends_of(target);
    scoped_free const struct series **parts = xcalloc(count, sizeof *parts);
    struct finding finding = {.subject = SUBJECT_SITE, .site = members[0].site};
    double surviving_bytes_per_s = 0, max_life_ms = 0;
    for (size_t i = 0; i < count; i++) {
        parts[i] = trends_site(trends, members[i].site->id);
        surviving_bytes_per_s += (double)trends_surviving(trends, members[i].site->id) / 1000;
        max_life_ms = fmax(max_life_ms, members[i].site->max_life_ms);
        finding.bytes = checked_add(finding.bytes, members[i].site->live_bytes);
    }
    struct judgement *judgement = &finding.judgement;
    *judgement = judge_counted(target, parts, count, verdicts_telling_bytes(target));
    if (judgement->verdict == VERDICT_STEADY && surviving_bytes_per_s > 0 &&
        surviving_bytes_per_s * change(&trends->clock, judgement->stretch) / 1000 >=
            verdicts_telling_bytes(target))
        *judgement = (struct judgement){VERDICT_GROWING, surviving_bytes_per_s,
                                        "some blocks far outlive the rest", judgement->stretch};
    if (judgement->verdict == VERDICT_GROWING && may_be_replacing(trends, judgement, max_life_ms))
        doubt(judgement);
    return finding;
}

static int compare_places(const struct member *a, const struct member *b)
{
    return COMPARE(a->site->mapping, b->site->mapping) ?: strcmp(a->location, b->location);
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return compare_places(a, b) ?: COMPARE(b->site->live_bytes, a->site->live_bytes) ?: COMPARE(a->site, b->site);
}

static double doubtful_growth(const struct judgement *judgement)
{
    return judgement->verdict == VERDICT_UNKNOWN ? fmax(0, judgement->bytes_per_s) : 0;
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    int order = COMPARE(judgement_growth(&b->judgement), judgement_growth(&a->judgement))
                    ?: COMPARE(doubtful_growth(&b->judgement), doubtful_growth(&a->judgement));
    return order ?: COMPARE(b->bytes, a->bytes) ?: COMPARE(a->site, b->site);
}

static void list_sites(struct target *target, finding_list *findings)
{
    bool split = trends_of(target)->split;
    scoped_vec VEC(struct member) members = {0};
    vec_each (site, &target->snapshot.stats.sites)
        vec_push(&members, (struct member){site, split ? stack_location(site->stack) : NULL});
    if (split)
        vec_sort(&members, compare_members);
    for (size_t first = 0, end = 1; first < members.count; first = end++) {
        while (split && end < members.count &&
               compare_places(&members.items[first], &members.items[end]) == 0)
            end++;
        vec_push(findings, judge_sites(target, &members.items[first], end - first));
    }
    vec_sort(findings, compare_findings);
}

static struct finding judge_heap(struct target *target)
{
    const struct trends *trends = trends_of(target);
    const struct series *series = &trends->heap;
    struct finding finding = {
        .subject = SUBJECT_HEAP,
        .judgement = judge_counted(target, &series, 1, 2 * verdicts_telling_bytes(target)),
        .bytes = target->snapshot.counted ? target->snapshot.stats.live_bytes : UNKNOWN};
    double max_life_ms = 0;
    vec_each (site, &target->snapshot.stats.sites)
        max_life_ms = fmax(max_life_ms, site->max_life_ms);
    if (finding.judgement.verdict == VERDICT_GROWING &&
        may_be_replacing(trends, &finding.judgement, max_life_ms))
        doubt(&finding.judgement);
    return finding;
}

// Address space is not what a memory limit counts.
static struct finding with_time_left(const struct trends *trends, struct finding finding)
{
    double bytes_per_s = judgement_growth(&finding.judgement);
    bool takes_memory = finding.subject != SUBJECT_VSZ && !(finding.site && finding.site->mapping);
    finding.time_left_ms = takes_memory && trends->limit.limit_bytes && bytes_per_s > 0
                               ? round(1000 * (double)trends->limit.headroom_bytes / bytes_per_s)
                               : NAN;
    return finding;
}

struct finding verdicts_whole(struct target *target, enum subject subject)
{
    const struct trends *trends = trends_of(target);
    int64_t bytes = subject == SUBJECT_RSS ? target->snapshot.rss_bytes : target->snapshot.vsz_bytes;
    return with_time_left(trends,
                          subject == SUBJECT_HEAP ? judge_heap(target) : judge_size(trends, subject, bytes));
}

void verdicts_list(struct target *target, finding_list *findings)
{
    vec_push(findings, verdicts_whole(target, SUBJECT_RSS));
    vec_push(findings, verdicts_whole(target, SUBJECT_VSZ));
    if (!target->snapshot.counted)
        return;
    vec_push(findings, verdicts_whole(target, SUBJECT_HEAP));
    scoped_vec finding_list sites = {0};
    list_sites(target, &sites);
    vec_each (site, &sites)
        vec_push(findings, with_time_left(trends_of(target), *site));
}
