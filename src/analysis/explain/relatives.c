#include "analysis/explain/relatives.h"

#include "analysis/workers.h"
#include "base/units.h"
#include "proc/smaps.h"

#include <math.h>
#include <string.h>

#define UNSHARED_BYTES_MIN (32 * MIB) // in all the workers
#define UNSHARED_SHARE_MIN 0.3        // of what they were forked with

#define SIZE(bytes) format_size((double)(bytes)).text

// `later` is the less important. A worker that was read only once shows a growing holder as held.
static bool is_same_fault(const struct finding *first, const struct finding *later)
{
    bool same_kind =
        first->kind == later->kind || (first->kind == FINDING_GROWING && later->kind == FINDING_HELD);
    if (!same_kind || first->kind == FINDING_OOM || first->target == later->target ||
        first->awaits_verdict != later->awaits_verdict)
        return false;
    bool one_lacks_holder = first->needs_time != later->needs_time;
    return strcmp(first->subject, later->subject) == 0 ||
           (later->kind == FINDING_GROWING && one_lacks_holder && first->location && later->location &&
            strcmp(first->location, later->location) == 0);
}

static double rss_rise_per_s(struct target *target)
{
    return *target->snapshot.ended ? 0 : fmax(0, verdicts_whole(target, SUBJECT_RSS).judgement.bytes_per_s);
}

// How many workers' RSS rises at a pace like that of `target`, which counts too.
static size_t count_rising(const target_list *members, struct target *target)
{
    size_t count = 0;
    double least = rss_rise_per_s(target) / 4;
    vec_each (member, members)
        count += *member == target ||
                 (workers_include(members, *member) && least > 0 && rss_rise_per_s(*member) > least);
    return count;
}

double relatives_rise_per_s(const target_list *members)
{
    double bytes_per_s = 0;
    vec_each (member, members)
        bytes_per_s += rss_rise_per_s(*member);
    return bytes_per_s;
}

// Forks share pages, so the same holder in another process may cost nothing more.
static double private_share(const struct target *target)
{
    scoped_free char *rollup =
        target_can(target, TARGET_LIVE) ? process_read_file(&target->process, "smaps_rollup") : NULL;
    return (double)status_number(rollup, "Private_Dirty") / (double)MAX(1, status_number(rollup, "Rss"));
}

struct spread {
    size_t processes, growing;
    double bytes_per_s;
};

// Workers that follow one another do not grow at the same time.
static struct spread spread_add(struct spread spread, const struct finding *finding)
{
    double bytes_per_s = *finding->target->snapshot.ended ? 0 : finding->bytes_per_s;
    return (struct spread){spread.processes + 1, spread.growing + (bytes_per_s > 0),
                           spread.bytes_per_s + bytes_per_s};
}

// One that still runs can be looked into, and one that needs no time names the holder.
static bool tells_more(const struct finding *other, const struct finding *first)
{
    bool other_runs = !*other->target->snapshot.ended, first_runs = !*first->target->snapshot.ended;
    return other->kind == first->kind &&
           (other_runs != first_runs ? other_runs : first->needs_time && !other->needs_time);
}

// Takes the later findings of the same fault out of the list.
static struct spread absorb(struct findings *findings, size_t index)
{
    struct finding *first = &findings->list.items[index];
    struct spread spread = spread_add((struct spread){0}, first);
    size_t kept = index + 1;
    for (size_t i = index + 1; i < findings->list.count; i++) {
        struct finding other = findings->list.items[i];
        if (!is_same_fault(first, &other)) {
            findings->list.items[kept++] = other;
            continue;
        }
        double importance =
            first->importance +
            other.importance * (other.kind == FINDING_GROWING ? 1 : private_share(other.target));
        if (tells_more(&other, first))
            *first = other;
        first->importance = importance;
        spread = spread_add(spread, &other);
    }
    findings->list.count = kept;
    return spread;
}

static const char *describe_spread(const target_list *members, const struct finding *finding,
                                   struct spread spread, struct findings *findings)
{
    struct workers workers = workers_count(members);
    if (*finding->target->snapshot.ended && !*members->items[0]->snapshot.ended &&
        finding->kind != FINDING_OOM)
        return "it has ended since";
    if (spread.processes > 1 && spread.growing == spread.processes)
        return findings_format(findings, "%zu processes grow there, by %s/s together", spread.processes,
                               SIZE(spread.bytes_per_s));
    if (spread.processes > 1)
        return findings_format(findings, "%zu processes have it", spread.processes);
    if (workers.count < 2 || !workers_include(members, finding->target) ||
        finding->kind == FINDING_UNEXPLAINED)
        return NULL;
    scoped_free char *odd = workers_describe_odd(members, finding->target);
    size_t rising = finding->kind == FINDING_GROWING ? count_rising(members, finding->target) : 0;
    if (odd || !rising)
        return notes_keep(&findings->text, odd);
    return rising == 1 ? findings_format(findings, "the odd one of %zu workers: no other grows as it does",
                                         workers.count)
                       : findings_format(findings, "the RSS of %zu of %zu workers rises like this", rising,
                                         workers.count);
}

static void merge(const target_list *members, struct findings *findings)
{
    findings_sort(findings);
    for (size_t i = 0; i < findings->list.count; i++) {
        struct spread spread = absorb(findings, i);
        struct finding *finding = &findings->list.items[i];
        const char *text = describe_spread(members, finding, spread, findings);
        if (text)
            finding->evidence = findings_format(findings, "%s%s%s", text, finding->evidence ? "; " : "",
                                                finding->evidence ?: "");
        finding->family_bytes_per_s = spread.bytes_per_s;
    }
}

// That a sibling may be growing too is no news.
static void drop_doubts_beside_growth(struct findings *findings)
{
    bool grows = false;
    size_t kept = 0;
    vec_each (finding, &findings->list)
        grows |= finding->kind == FINDING_GROWING;
    vec_each (finding, &findings->list)
        if (!grows || !finding->awaits_verdict)
            findings->list.items[kept++] = *finding;
    findings->list.count = kept;
}

struct unsharing {
    uint64_t inherited_bytes, copied_bytes;
    size_t workers;
    uint64_t largest_bytes; // in one mapping of one worker
    const struct mapping *largest;
};

// Where both have pages of their own in one mapping, and the worker shares less than its parent has.
static void add_worker(struct unsharing *unsharing, const struct smaps *parent, struct target *worker)
{
    scoped_smaps struct smaps smaps = {0};
    uint64_t before = unsharing->inherited_bytes;
    if (!smaps_read(&smaps, &worker->process, ERROR_LOGGED))
        return;
    vec_each (mapping, &parent->maps.list) {
        const struct mapping *same = maps_find(&smaps.maps, mapping->start);
        if (mapping->shared || !same || same->inode != mapping->inode ||
            strcmp(same->path, mapping->path) != 0 ||
            (same->start != mapping->start && same->end != mapping->end))
            continue;
        const struct mapping_usage *theirs = smaps_usage(parent, mapping), *ours = smaps_usage(&smaps, same);
        uint64_t bytes = MIN(MIN(ours->private_bytes, ours->anonymous_bytes),
                             theirs->anonymous_bytes - MIN(theirs->anonymous_bytes, ours->shared_bytes));
        unsharing->inherited_bytes += theirs->anonymous_bytes;
        unsharing->copied_bytes += bytes;
        if (bytes > unsharing->largest_bytes) {
            unsharing->largest_bytes = bytes;
            unsharing->largest = mapping;
        }
    }
    unsharing->workers += unsharing->inherited_bytes > before;
}

// A child that runs another program has another stack.
static bool is_fork_of(const struct target *child, const struct target *parent)
{
    struct process_stat ours, theirs;
    return target_can(child, TARGET_STOPPABLE) && process_stat(&child->process, &ours) &&
           ours.parent == parent->process.pid && process_stat(&parent->process, &theirs) &&
           ours.stack_start == theirs.stack_start;
}

static void find_unshared(const target_list *members, struct target *parent, struct findings *findings)
{
    scoped_smaps struct smaps smaps = {0};
    struct unsharing unsharing = {0};
    vec_each (member, members)
        if (is_fork_of(*member, parent) &&
            (smaps.usage.count || smaps_read(&smaps, &parent->process, ERROR_LOGGED)))
            add_worker(&unsharing, &smaps, *member);
    double share = (double)unsharing.copied_bytes / (double)MAX(1, unsharing.inherited_bytes);
    if (!unsharing.largest ||
        unsharing.copied_bytes < MAX(UNSHARED_BYTES_MIN, unsharing.workers * LARGE_BYTES_MIN / 2) ||
        share < UNSHARED_SHARE_MIN)
        return;
    const char *subject = *unsharing.largest->path
                              ? unsharing.largest->path
                              : findings_format(findings, "the mapping at %#lx", unsharing.largest->start);
    observation_find(
        &(struct observation){.target = parent, .findings = findings},
        (struct finding){.kind = FINDING_UNSHARED,
                         .bytes = (int64_t)unsharing.copied_bytes,
                         .importance = ((double)unsharing.copied_bytes +
                                        (double)unsharing.inherited_bytes / (double)unsharing.workers) *
                                       1.25, // above each copy's holder
                         .subject = subject,
                         .headline = findings_format(
                             findings, "%zu %s no longer %s %s with their parent", unsharing.workers,
                             unsharing.workers == 1 ? "worker" : "workers",
                             unsharing.workers == 1 ? "shares" : "share", SIZE(unsharing.copied_bytes)),
                         .evidence = findings_format(
                             findings, "they have their own copies of %.0f%% of its memory, most in %s",
                             100 * share, subject),
                         .command = "sharing",
                         .subcommand = "share",
                         .estimated = true});
}

void relatives_compare(const target_list *members, struct findings *findings)
{
    merge(members, findings);
    drop_doubts_beside_growth(findings);
    vec_each (member, members)
        if (target_can(*member, TARGET_STOPPABLE) &&
            (*member)->snapshot.rss_bytes >= (int64_t)LARGE_BYTES_MIN / 2)
            find_unshared(members, *member, findings);
}
