#include "analysis/verdicts.h"

#include "analysis/trends.h"
#include "analysis/turnover.h"
#include "base/checked.h"

#include <math.h>
#include <string.h>

#define PROCESS_LEAST_BYTES (128.0 * KIB) // the kernel's RSS counters lag by about this much
#define PROCESS_LEAST_SHARE 0.005
#define COUNTED_LEAST_BYTES 256.0
#define TELLING_SHARE 0.0025 // of RSS
#define TELLING_BYTES_MAX (64.0 * KIB)
#define FRAGMENTATION_SHARE 0.125 // of what a cache replaces, by which RSS may creep
#define GARBAGE_OVERHEAD 1.5      // RSS for each byte of blocks
#define GARBAGE_REASON "rising, but garbage may account for it"
#define HEAP_VIEWS_MAX 3 // ZGC maps its heap three times, and RSS counts each
#define COLLECTOR_SITES_SHARE \
    0.5 // of the heap's growth, from which it is put down to a collector's own sites
#define SETTLED_SAMPLES_MIN 10

const char *subject_name(enum subject subject)
{
    static const char *const names[] = {[SUBJECT_RSS] = "rss",
                                        [SUBJECT_VSZ] = "vsz",
                                        [SUBJECT_HEAP] = "heap",
                                        [SUBJECT_RUNTIME_HEAP] = "runtime heap",
                                        [SUBJECT_SITE] = "site"};
    return names[subject];
}

// Where a collector frees blocks, every figure includes garbage.
static struct judgement judge(const struct trends *trends, const struct evidence *evidence)
{
    return trends->collector.latest.kind == COLLECTOR_OF_BLOCKS
               ? garbage_judge(evidence, collector_trends_seen(&trends->collector, evidence->stretch.to))
               : verdict_judge(evidence);
}

double verdicts_telling_bytes(struct target *target)
{
    return MIN(TELLING_BYTES_MAX, TELLING_SHARE * series_last(&trends_of(target)->rss));
}

static struct judgement judge_counted(struct target *target, const struct series *const *parts, size_t count,
                                      double telling_bytes)
{
    const struct trends *trends = trends_of(target);
    return judge(trends, &(struct evidence){.clock = &trends->clock,
                                            .parts = parts,
                                            .part_count = count,
                                            .stretch = trends_counted(trends),
                                            .least_bytes = COUNTED_LEAST_BYTES,
                                            .telling_bytes = telling_bytes,
                                            .resident = &trends->rss,
                                            .sample_bytes = (double)MAX(0, target->snapshot.sample_bytes)});
}

// From the first third of the stretch to the last.
static double change(const struct series *series, struct stretch stretch)
{
    struct window thirds[3] = {0};
    series_windows(series, stretch, thirds, COUNT_OF(thirds));
    return thirds[2].mean - thirds[0].mean;
}

// Over most of the judged stretch; 0 with too few samples.
static double rise_of(struct target *target, const struct judgement *judgement)
{
    return isnan(judgement->bytes_per_s)
               ? 0
               : judgement->bytes_per_s * change(&trends_of(target)->clock, judgement->stretch) / 1000;
}

static void doubt(struct finding *finding, const char *reason)
{
    finding->judgement.verdict = VERDICT_UNKNOWN;
    finding->judgement.reason = reason;
}

// Memory that a collector takes for itself, up to a fixed size, even for a program that keeps nothing.
// Returns the reason why `site` is no leak, or NULL if it is no such memory.
static const char *collector_site_reason(struct target *target, const struct site_stats *site)
{
    if (site->mapping && stack_matches(site->stack, "v8::internal::SemiSpace::"))
        return "V8 is enlarging its young generation, which has a fixed limit";
    if (verdicts_has_runtime_heap(target) && stack_matches(site->stack, "LiveMap::"))
        return "ZGC adds a bitmap to each new page of its heap";
    return NULL;
}

// What the collector's own mappings, or its own blocks, have gained since the sample `from`.
static double collector_sites_gain(struct target *target, bool mappings, int64_t from)
{
    double bytes = 0;
    vec_each (site, stats_parts(&target->snapshot.stats)) {
        if (site->mapping != mappings)
            continue;
        const struct series *series = trends_site(trends_of(target), site->id);
        double gain = series_last(series) - series_at(series, from);
        bytes += gain >= TELLING_BYTES_MAX && collector_site_reason(target, site) ? gain : 0;
    }
    return bytes;
}

static void allow_for_turnover(struct target *target, struct finding *finding, double blocks,
                               double max_life_ms)
{
    struct counted_growth growth = {.stretch = finding->judgement.stretch,
                                    .bytes_per_s = finding->judgement.bytes_per_s,
                                    .block_bytes = (double)finding->bytes / fmax(1, blocks),
                                    .max_life_ms = max_life_ms};
    finding->turnover = finding->judgement.verdict == VERDICT_GROWING && turnover_may_explain(target, growth);
    if (finding->turnover)
        doubt(finding, TURNOVER_REASON);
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
    double surviving_bytes_per_s = 0, max_life_ms = 0, blocks = 0;
    for (size_t i = 0; i < count; i++) {
        parts[i] = trends_site(trends, members[i].site->id);
        surviving_bytes_per_s += (double)trends_surviving(trends, members[i].site->id) / 1000;
        max_life_ms = fmax(max_life_ms, members[i].site->max_life_ms);
        blocks += (double)members[i].site->live_blocks;
        finding.bytes = checked_add(finding.bytes, members[i].site->live_bytes);
    }
    struct judgement *judgement = &finding.judgement;
    *judgement = judge_counted(target, parts, count, verdicts_telling_bytes(target));
    if (judgement->verdict == VERDICT_STEADY && surviving_bytes_per_s > 0 &&
        surviving_bytes_per_s * change(&trends->clock, judgement->stretch) / 1000 >=
            verdicts_telling_bytes(target))
        *judgement = (struct judgement){VERDICT_GROWING, surviving_bytes_per_s,
                                        "some blocks far outlive the rest", judgement->stretch};
    const char *reason =
        judgement->verdict == VERDICT_GROWING ? collector_site_reason(target, finding.site) : NULL;
    if (reason && (count == 1 || collector_site_reason(target, members[count - 1].site)))
        doubt(&finding, reason);
    allow_for_turnover(target, &finding, blocks, max_life_ms);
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
    const struct stats *stats = &target->snapshot.stats;
    bool split = trends_of(target)->split || stats->parts.count;
    scoped_vec VEC(struct member) members = {0};
    vec_each (site, stats_parts(stats))
        vec_push(&members, (struct member){site, split ? stack_location(site->stack) : NULL});
    if (split)
        vec_sort(&members, compare_members);
    for (size_t first = 0, end = 1; first < members.count; first = end++) {
        while (split && end < members.count &&
               compare_places(&members.items[first], &members.items[end]) == 0)
            end++;
        struct finding *finding = vec_push(findings, judge_sites(target, &members.items[first], end - first));
        finding->site = stats_site(stats, finding->site->id);
    }
    vec_sort(findings, compare_findings);
}

// Churn or garbage at some sites can blur the heap's own floor. If the heap rises about as fast as its
// growing sites together, their verdict is the heap's too.
static void follow_sites(struct target *target, struct judgement *heap)
{
    if (rise_of(target, heap) <= 2 * verdicts_telling_bytes(target))
        return;
    double bytes_per_s = 0;
    scoped_vec finding_list sites = {0};
    list_sites(target, &sites);
    vec_each (finding, &sites)
        bytes_per_s += finding->site->mapping ? 0 : judgement_growth(&finding->judgement);
    if (bytes_per_s >= heap->bytes_per_s / 8 && bytes_per_s <= 2 * heap->bytes_per_s)
        *heap = (struct judgement){VERDICT_GROWING, bytes_per_s, "as its sites are", heap->stretch};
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
        collector_sites_gain(target, false, finding.judgement.stretch.from) >
            COLLECTOR_SITES_SHARE * rise_of(target, &finding.judgement))
        doubt(&finding, "rising, but mostly by the collector's own tables");
    if (finding.judgement.verdict != VERDICT_GROWING)
        follow_sites(target, &finding.judgement);
    allow_for_turnover(target, &finding, (double)target->snapshot.stats.live_blocks, max_life_ms);
    return finding;
}

static struct finding judge_runtime_heap(struct target *target)
{
    const struct trends *trends = trends_of(target);
    const struct series *floor = &trends->collector.floor;
    return (struct finding){
        .subject = SUBJECT_RUNTIME_HEAP,
        .judgement = collector_trends_judge(&trends->collector, &trends->clock, trends_whole(trends),
                                            target->snapshot.time_ms),
        .bytes = floor->points.count ? (int64_t)fmin(series_last(floor), 0x1p62) : UNKNOWN};
}

// An upper bound on the RSS that a COLLECTOR_OF_HEAP can fill with garbage.
static double heap_room(const struct collector_state *collector)
{
    double bytes = (double)MAX(0, collector->committed_bytes != UNKNOWN ? collector->committed_bytes
                                                                        : collector->limit_bytes);
    return collector->collections == UNKNOWN ? HEAP_VIEWS_MAX * bytes : bytes;
}

// A collector lets garbage spread over all the room that it has, and the pages stay resident afterwards. That
// is no leak unless what survives grows too.
static bool garbage_may_explain(struct target *target, const struct judgement *growth)
{
    const struct trends *trends = trends_of(target);
    const struct collector_state *collector = &trends->collector.latest;
    struct collections_seen seen = collector_trends_seen(&trends->collector, trends->samples);
    // New pages become resident only as they are used, so look back beyond the start of the climb.
    double room_bytes = collector->kind ? 0 : collector_sites_gain(target, true, growth->stretch.from / 2);
    if (collector->kind == COLLECTOR_OF_HEAP &&
        judge_runtime_heap(target).judgement.verdict != VERDICT_GROWING)
        room_bytes = heap_room(collector);
    if (collector->kind == COLLECTOR_OF_BLOCKS && target->snapshot.counted && (seen.due || seen.latest >= 0))
        room_bytes = GARBAGE_OVERHEAD * (double)target->snapshot.stats.peak_bytes;
    return rise_of(target, growth) <= room_bytes && judge_heap(target).judgement.verdict != VERDICT_GROWING;
}

// A runtime maps its heap as it needs it.
static void allow_for_garbage_in_mappings(struct target *target, finding_list *sites)
{
    vec_each (finding, sites)
        if (finding->site->mapping && finding->judgement.verdict == VERDICT_GROWING &&
            garbage_may_explain(target, &finding->judgement))
            doubt(finding, GARBAGE_REASON);
    vec_sort(sites, compare_findings);
}

// An allocator takes memory in steps and gives some back, which blurs the floor of RSS and VSZ. If one of
// them rises about as fast as a growing heap, it grows too.
static void follow_heap(struct target *target, struct judgement *size, double least_bytes)
{
    if (!target->snapshot.counted || rise_of(target, size) <= least_bytes)
        return;
    struct finding heap = judge_heap(target);
    double bytes_per_s = judgement_growth(&heap.judgement);
    if (size->bytes_per_s >= bytes_per_s / 2 && size->bytes_per_s <= 2 * bytes_per_s)
        *size = (struct judgement){VERDICT_GROWING, size->bytes_per_s, "as the heap is", size->stretch};
}

static struct finding judge_size(struct target *target, enum subject subject)
{
    const struct trends *trends = trends_of(target);
    bool rss = subject == SUBJECT_RSS;
    const struct series *series = rss ? &trends->rss : &trends->vsz;
    struct evidence evidence = {
        .clock = &trends->clock,
        .parts = &series,
        .part_count = 1,
        .stretch = trends_whole(trends),
        .least_bytes = MAX(PROCESS_LEAST_BYTES, PROCESS_LEAST_SHARE * series_last(series)),
        .resident = rss ? NULL : &trends->rss,
    };
    struct finding finding = {.subject = subject,
                              .judgement = judge(trends, &evidence),
                              .bytes = rss ? target->snapshot.rss_bytes : target->snapshot.vsz_bytes};
    if (finding.judgement.verdict != VERDICT_GROWING) {
        follow_heap(target, &finding.judgement, evidence.least_bytes);
        return finding;
    }
    finding.turnover = finding.judgement.bytes_per_s < FRAGMENTATION_SHARE * turnover_bytes_per_s(target);
    if (finding.turnover)
        doubt(&finding, "rising, by little beside the blocks that are being replaced");
    else if (garbage_may_explain(target, &finding.judgement))
        doubt(&finding, GARBAGE_REASON);
    return finding;
}

bool verdicts_has_runtime_limit(struct target *target, const struct finding *finding)
{
    return finding->subject == SUBJECT_RUNTIME_HEAP && trends_of(target)->collector.latest.limit_bytes > 0;
}

// NAN if no limit applies: address space is not what a memory limit counts.
static double room_left(struct target *target, const struct finding *finding)
{
    const struct trends *trends = trends_of(target);
    if (verdicts_has_runtime_limit(target, finding)) {
        double unseen_bytes = judgement_growth(&finding->judgement) *
                              collector_trends_overflow_s(&trends->collector, series_last(&trends->clock));
        return fmax(0, (double)trends->collector.latest.limit_bytes - (double)finding->bytes - unseen_bytes);
    }
    bool takes_memory = finding->subject != SUBJECT_VSZ && !(finding->site && finding->site->mapping);
    return takes_memory && trends->limit.limit_bytes ? (double)trends->limit.headroom_bytes : NAN;
}

static struct finding with_time_left(struct target *target, struct finding finding)
{
    double bytes_per_s = judgement_growth(&finding.judgement);
    finding.time_left_ms = bytes_per_s > 0 && !*target->snapshot.ended
                               ? round(1000 * room_left(target, &finding) / bytes_per_s)
                               : NAN;
    return finding;
}

struct finding verdicts_whole(struct target *target, enum subject subject)
{
    return with_time_left(target, subject == SUBJECT_HEAP           ? judge_heap(target)
                                  : subject == SUBJECT_RUNTIME_HEAP ? judge_runtime_heap(target)
                                                                    : judge_size(target, subject));
}

bool verdicts_has_runtime_heap(struct target *target)
{
    return trends_of(target)->collector.latest.kind == COLLECTOR_OF_HEAP;
}

void verdicts_list(struct target *target, finding_list *findings)
{
    vec_push(findings, verdicts_whole(target, SUBJECT_RSS));
    vec_push(findings, verdicts_whole(target, SUBJECT_VSZ));
    if (target->snapshot.counted)
        vec_push(findings, verdicts_whole(target, SUBJECT_HEAP));
    if (verdicts_has_runtime_heap(target))
        vec_push(findings, verdicts_whole(target, SUBJECT_RUNTIME_HEAP));
    if (!target->snapshot.counted)
        return;
    scoped_vec finding_list sites = {0};
    list_sites(target, &sites);
    if (verdicts_has_runtime_heap(target))
        allow_for_garbage_in_mappings(target, &sites);
    vec_each (site, &sites)
        vec_push(findings, with_time_left(target, *site));
}

bool verdicts_is_open(struct target *target, const struct finding *finding)
{
    const struct trends *trends = trends_of(target);
    const struct judgement *judgement = &finding->judgement;
    if (judgement->verdict != VERDICT_UNKNOWN || finding->turnover)
        return false;
    if (finding->subject == SUBJECT_RUNTIME_HEAP)
        return collector_trends_is_busy(&trends->collector,
                                        (struct stretch){trends->samples / 4, trends->samples});
    return !(judgement->bytes_per_s * VERDICTS_WAIT_MS / 1000 < verdicts_telling_bytes(target));
}

bool verdicts_are_ready(struct target *target)
{
    const struct trends *trends = trends_of(target);
    struct stretch stretch = target->snapshot.tracing ? trends_counted(trends) : trends_whole(trends);
    if (stretch.to - stretch.from < SETTLED_SAMPLES_MIN)
        return false;
    scoped_vec finding_list findings = {0};
    verdicts_list(target, &findings);
    vec_each (finding, &findings)
        if (collector_trends_is_provisional(&finding->judgement))
            return false;
    bool open = false;
    vec_each (finding, &findings) {
        if (finding->judgement.verdict == VERDICT_GROWING)
            return true;
        open |= verdicts_is_open(target, finding);
    }
    return !open;
}
