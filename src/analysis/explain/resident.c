#include "analysis/explain/resident.h"

#include "base/units.h"
#include "heap/holding/newcomers.h"
#include "runtime/unseen_runtimes.h"

#include <ctype.h>
#include <string.h>

#define SPREAD_BYTES_MIN (64 * MIB) // a heap with no large holder; libraries alone take less
#define FILE_BYTES_MIN (32 * MIB)   // of one file, which few libraries reach
#define OVERHEAD_BYTES (192 * MIB)  // a JVM's or Mono's code, classes and collector's tables

#define SIZE(bytes) format_size((double)(bytes)).text

struct thread_name {
    char text[sizeof((struct process_stat){0}).name];
    size_t count;
};

// Without its number, as the threads of a pool differ only in that.
static struct thread_name commonest_thread_name(const struct process *process)
{
    scoped_vec pid_list tids = {0};
    SCOPED(map_deinit) struct map counts = {0};
    struct thread_name commonest = {0};
    process_threads(process, &tids);
    vec_each (tid, &tids) {
        struct process_stat stat;
        if (!thread_stat(process, *tid, &stat))
            continue;
        size_t length = strlen(stat.name);
        while (length > 1 &&
               (isdigit((unsigned char)stat.name[length - 1]) || strchr("-_#: ", stat.name[length - 1])))
            stat.name[--length] = '\0';
        uint64_t key = map_hash(0, stat.name, length);
        size_t count = (uintptr_t)map_get(&counts, key) + 1;
        map_put(&counts, key, (void *)count);
        if (count > commonest.count) {
            commonest.count = count;
            memcpy(commonest.text, stat.name, sizeof commonest.text);
        }
    }
    return commonest;
}

static void describe_stacks(const struct observation *observation, const char *size, struct finding *finding)
{
    const struct parts *parts = &observation->latest->split.parts;
    struct findings *findings = observation->findings;
    struct thread_name name = commonest_thread_name(&observation->target->process);
    finding->kind = FINDING_THREADS;
    finding->subject =
        name.count ? findings_format(findings, "threads named %s", name.text) : "thread stacks";
    finding->headline =
        findings_format(findings, "%s is in %s thread stack%s", size,
                        format_count((int64_t)parts->stacks).text, parts->stacks == 1 ? "" : "s");
    finding->evidence =
        findings_format(findings, "the deepest has used %s", SIZE(parts->largest[PART_STACKS].bytes));
    if (name.count > 1)
        finding->evidence =
            findings_format(findings, "%s threads are named %s; %s", format_count((int64_t)name.count).text,
                            name.text, finding->evidence);
    finding->command = "threads";
}

static void describe_free(const struct observation *observation, const char *size, struct finding *finding)
{
    const struct survey *survey = observation->latest;
    struct findings *findings = observation->findings;
    const char *trim =
        findings_format(findings, "trim would return %s", SIZE(survey->split.parts.trimmable_bytes));
    finding->kind = FINDING_FREE;
    finding->subject = survey->pinning.type ?: trim;
    finding->stack = survey->pinning.stack;
    finding->headline = findings_format(findings, "%s is free but kept by malloc; %s", size, trim);
    finding->evidence = survey->pinning.type
                            ? findings_format(findings, "live blocks lie between the free ones: %s %s pin %s",
                                              format_count((int64_t)survey->pinning.blocks).text,
                                              survey->pinning.type, SIZE(survey->pinning.bytes))
                            : findings_format(findings, "malloc has only %s in use",
                                              SIZE(survey->split.parts.bytes[PART_MALLOC_USED]));
    finding->command =
        survey->pinning.type || !target_can(observation->target, TARGET_INJECTABLE) ? "heap pinned" : "trim";
}

static struct stack *largest_mapping_site(const struct observation *observation, uint64_t least_bytes)
{
    const struct site_stats *largest = NULL;
    vec_each (site, &observation->target->snapshot.stats.sites)
        if (site->mapping && site->live_bytes >= (largest ? largest->live_bytes : (int64_t)least_bytes))
            largest = site;
    return largest ? largest->stack : NULL;
}

static void describe_mapping(const struct observation *observation, enum part part, const char *size,
                             struct finding *finding)
{
    const struct part_mapping *largest = &observation->latest->split.parts.largest[part];
    struct findings *findings = observation->findings;
    finding->kind = part == PART_FILES    ? FINDING_FILES
                    : part == PART_SHARED ? FINDING_SHARED
                                          : FINDING_MAPPINGS;
    finding->subject =
        *largest->path ? largest->path : findings_format(findings, "the mapping at %#lx", largest->start);
    finding->headline = findings_format(findings, "%s is in %s", size,
                                        part == PART_FILES    ? "mapped files, which the kernel can drop"
                                        : part == PART_SHARED ? "shared memory"
                                                              : "the program's own mappings, outside malloc");
    finding->evidence =
        findings_format(findings, "the largest is %s, with %s", finding->subject, SIZE(largest->bytes));
    finding->stack =
        part == PART_FILES ? NULL : largest_mapping_site(observation, (uint64_t)finding->bytes / 2);
    finding->command = "maps 10 by rss_bytes";
    const struct unseen_runtime *unseen =
        part == PART_ANONYMOUS ? unseen_runtime_find(&observation->target->modules) : NULL;
    if (unseen) {
        finding->headline = findings_format(
            findings, "%s is in mappings outside malloc, where the heap of %s lies", size, unseen->name);
        finding->evidence = unseen->invisible;
    }
}

struct finding resident_describe_part(const struct observation *observation, enum part part)
{
    uint64_t bytes = observation->latest->split.parts.bytes[part];
    const char *size = observation_size(observation, bytes);
    struct finding finding = {.bytes = (int64_t)bytes,
                              .estimated = target_can(observation->target, TARGET_SAVED)};
    if (part == PART_STACKS) {
        describe_stacks(observation, size, &finding);
    } else if (part == PART_MALLOC_FREE) {
        describe_free(observation, size, &finding);
    } else if (part == PART_FILES || part == PART_SHARED ||
               (part == PART_ANONYMOUS && !observation->latest->split.unwalked.kind)) {
        describe_mapping(observation, part, size, &finding);
    } else {
        finding.kind = FINDING_HELD;
        finding.subject = part_names[part];
        finding.headline = findings_format(observation->findings, "%s is in \"%s\"", size, part_names[part]);
        finding.command =
            part == PART_GOROUTINE_STACKS ? "goroutines"
            : part == PART_MALLOC_USED || (part == PART_RUNTIME && !observation->latest->has_groups)
                ? "holders"
                : "rss";
    }
    return finding;
}

static bool is_worth_a_finding(const struct observation *observation, enum part part)
{
    const struct survey *survey = observation->latest;
    uint64_t bytes = survey->split.parts.bytes[part];
    bool managed = verdicts_has_runtime_heap(observation->target);
    if (part == PART_FILES)
        bytes = survey->split.parts.largest[part].bytes < FILE_BYTES_MIN ||
                        modules_at(&observation->target->modules, survey->split.parts.largest[part].start)
                    ? 0
                    : bytes;
    if (part == PART_ANONYMOUS && (survey->split.unwalked.kind ||
                                   (managed && (bytes < OVERHEAD_BYTES || !survey->split.parts.runtime))))
        return false;
    if (part == PART_METASPACE && bytes < OVERHEAD_BYTES)
        return false;
    if (part == PART_MALLOC_FREE && managed && bytes < 2 * LARGE_BYTES_MIN) // what its compiler leaves
        return false;
    return survey_is_large(survey, bytes);
}

static void find_parts(const struct observation *observation)
{
    static const enum part parts[] = {PART_MALLOC_FREE, PART_STACKS,         PART_ANONYMOUS, PART_SHARED,
                                      PART_FILES,       PART_DIRECT_BUFFERS, PART_METASPACE};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!is_worth_a_finding(observation, parts[i]))
            continue;
        struct finding finding = resident_describe_part(observation, parts[i]);
        if (!observation_has_found(observation, finding.subject, NULL))
            observation_find(observation, finding);
    }
}

// An interpreter's own pages are kept for as long as one object lives in them.
static void find_free_in_runtime(const struct observation *observation)
{
    const struct survey *survey = observation->latest;
    uint64_t pages = survey->split.parts.bytes[PART_RUNTIME], objects = (uint64_t)survey->runtime.total_bytes;
    if (!survey->has_runtime || verdicts_has_runtime_heap(observation->target) || pages < 2 * objects ||
        !survey_is_large(survey, pages - objects))
        return;
    observation_find(
        observation,
        (struct finding){.kind = FINDING_FREE,
                         .bytes = (int64_t)(pages - objects),
                         .subject = part_names[PART_RUNTIME],
                         .headline = findings_format(observation->findings,
                                                     "At least %s is free but kept by the interpreter",
                                                     observation_size(observation, pages - objects)),
                         .evidence = findings_format(
                             observation->findings,
                             "its pages take %s, and all its objects only %s; one object keeps a page",
                             SIZE(pages), SIZE(objects)),
                         .command = "types"});
}

static const char *describe_steadiness(const struct observation *observation, const struct holder *holder)
{
    bool steady = observation_verdict(observation, SUBJECT_RSS)->judgement.verdict == VERDICT_STEADY;
    const char *when = steady ? findings_format(observation->findings, "; it was steady for %s",
                                                format_duration(observation_ms(observation)).text)
                              : "";
    return findings_format(observation->findings, "that would be freed if %s let go%s",
                           holder->kind == HOLDER_SHARED ? "all of them" : "it", when);
}

// `resident_bytes` is the most of the list that can be in memory. Returns the bytes of the large holders.
static uint64_t find_held(const struct observation *observation, const struct holder_list *list,
                          uint64_t resident_bytes)
{
    uint64_t found = 0;
    vec_each (row, &list->rows) {
        uint64_t bytes = MIN((uint64_t)MAX(0, row->retained_bytes), resident_bytes);
        if (row->parent != NO_HOLDER || row->kind >= HOLDER_UNREACHABLE ||
            strcmp(row->name, FREED_NAME) == 0 || !survey_is_large(observation->latest, bytes))
            continue;
        found += bytes;
        bool is_new = row->sites[0].bytes > row->retained_bytes / 2;
        if (observation_has_found(observation, row->name, is_new ? row->sites[0].location : NULL))
            continue;
        observation_find(observation,
                         (struct finding){.kind = FINDING_HELD,
                                          .bytes = row->retained_bytes,
                                          .importance = (double)bytes,
                                          .subject = row->name,
                                          .headline = observation_describe_holder(observation, row),
                                          .evidence = describe_steadiness(observation, row),
                                          .location = row->sites[0].location,
                                          .command = observation_holder_command(observation, list, row),
                                          .estimated = list->notes.estimated});
    }
    return found;
}

static const struct holder *largest_holder(const struct holder_list *list)
{
    const struct holder *largest = NULL;
    vec_each (row, &list->rows)
        if (row->parent == NO_HOLDER && row->kind < HOLDER_UNREACHABLE &&
            (!largest || row->retained_bytes > largest->retained_bytes))
            largest = row;
    return largest;
}

static void find_spread(const struct observation *observation, const struct holder_list *list, uint64_t bytes)
{
    const struct holder *largest = largest_holder(list);
    if (!largest || bytes < SPREAD_BYTES_MIN || (int64_t)bytes < observation->latest->rss_bytes / 3)
        return;
    observation_find(
        observation,
        (struct finding){
            .kind = FINDING_HELD,
            .bytes = (int64_t)bytes,
            .importance = (double)bytes / 4, // it says less than a name does
            .subject = "many small holders",
            .headline = findings_format(observation->findings, "%s is spread over many small holders",
                                        observation_size(observation, bytes)),
            .evidence = findings_format(observation->findings, "the largest of all is %s, with %s",
                                        largest->name, SIZE(largest->retained_bytes)),
            .command = list == &observation->latest->native && observation->latest->has_runtime
                           ? "holders native"
                           : "holders",
            .estimated = list->notes.estimated});
}

static void find_holders(const struct observation *observation)
{
    const struct survey *survey = observation->latest;
    uint64_t in_malloc = survey->has_split
                             ? survey->split.parts.bytes[PART_MALLOC_USED] + survey->split.swap_bytes
                             : UINT64_MAX;
    const struct holder_list *lists[] = {&survey->runtime, &survey->native};
    uint64_t most[] = {survey->rss_bytes > 0 ? (uint64_t)survey->rss_bytes + survey->split.swap_bytes
                                             : UINT64_MAX,
                       in_malloc};
    // What a script's objects hold, malloc's holders would show again under the interpreter's names.
    if (survey->has_runtime && !verdicts_has_runtime_heap(observation->target))
        most[1] -= MIN(most[1],
                       (uint64_t)survey->runtime.total_bytes - MIN((uint64_t)survey->runtime.total_bytes,
                                                                   survey->split.parts.bytes[PART_RUNTIME]));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        uint64_t total = (uint64_t)MAX(0, lists[i]->total_bytes);
        uint64_t reached = MIN(most[i], total - MIN(total, holders_unreached_bytes(lists[i])));
        find_spread(observation, lists[i], reached - MIN(reached, find_held(observation, lists[i], most[i])));
    }
}

static void find_lost(const struct observation *observation)
{
    const struct survey *survey = observation->latest;
    const struct sample_group *group = &survey->lost;
    struct findings *findings = observation->findings;
    if (!survey->unreached_bytes ||
        (!survey->unconfirmed.kind && !survey_is_much_lost(survey, survey->lost_bytes)))
        return;
    struct finding finding = {.kind = FINDING_LOST, .command = "leaks", .estimated = survey->notes.estimated};
    if (survey->unconfirmed.kind) {
        finding.kind = FINDING_UNEXPLAINED;
        finding.bytes = (int64_t)survey->unreached_bytes;
        finding.subject = "(unreachable)";
        finding.headline = findings_format(findings, "%s may be lost: no root was seen to reach it",
                                           observation_size(observation, survey->unreached_bytes));
        finding.evidence = findings_format(findings, "that could not be confirmed: %s",
                                           error_text(&survey->unconfirmed).text);
    } else {
        finding.bytes = (int64_t)survey->lost_bytes;
        finding.stack = group->stack;
        finding.subject = group->stack ? stack_location(group->stack) : group->type;
        finding.headline = findings_format(
            findings, "%s is lost, %s %s %s", observation_size(observation, survey->lost_bytes),
            group->bytes < survey->lost_bytes / 10 * 9 ? "most of it in" : "in",
            format_count((int64_t)group->blocks).text, group->type);
        finding.evidence = "no variable, stack or register points to these blocks, so nothing can free them";
    }
    if (!observation_has_found(observation, finding.subject, NULL))
        observation_find(observation, finding);
}

// With no collector at work, unreachable objects stay.
static void find_cycles(const struct observation *observation)
{
    const struct survey *survey = observation->latest;
    if (observation_has_collector(observation))
        return;
    vec_each (row, &survey->runtime.rows) {
        if (row->kind != HOLDER_UNREACHABLE || !survey_is_large(survey, (uint64_t)row->retained_bytes) ||
            observation_has_found(observation, NULL, row->sites[0].location))
            continue;
        observation_find(
            observation,
            (struct finding){
                .kind = FINDING_LOST,
                .bytes = row->retained_bytes,
                .subject = row->contents[0].type ?: row->name,
                .headline = findings_format(observation->findings,
                                            "%s is in objects that no variable reaches, most of it in %s",
                                            observation_size(observation, (uint64_t)row->retained_bytes),
                                            row->contents[0].type ?: "cycles"),
                .evidence = "they keep each other alive, and no collection is due that would free them",
                .location = row->sites[0].location,
                .command = observation_holder_command(observation, &survey->runtime, row),
                .estimated = survey->runtime.notes.estimated});
    }
}

void resident_find(const struct observation *observation)
{
    find_holders(observation);
    find_lost(observation);
    find_cycles(observation);
    find_parts(observation);
    find_free_in_runtime(observation);
}
