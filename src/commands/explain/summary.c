#include "commands/explain/summary.h"

#include "analysis/cgroup_usage.h"
#include "base/units.h"
#include "inspection/oom_kill.h"
#include "runtime/unseen_runtimes.h"

#include <math.h>
#include <string.h>

#define PARTS_COLUMNS 78
#define TIME_LEFT_MAX_MS (7 * 24 * 3600 * 1000.0) // a few seconds say nothing of what is further off

#define SIZE(bytes) format_size((double)(bytes)).text

static char *describe_process(const struct diagnosis *diagnosis)
{
    const struct target *first = diagnosis->members.items[0];
    const struct snapshot *snapshot = &first->snapshot;
    struct process_stat stat;
    scoped_free char *program =
        xasprintf("%.*s", (int)strcspn(snapshot->command ?: "", " "), snapshot->command ?: "");
    bool named = target_can(first, TARGET_LIVE) && process_stat(&first->process, &stat);
    char *text = xasprintf("%s (pid %d", named ? stat.name : text_basename(program), snapshot->pid);
    struct module *executable = modules_at(&first->modules, first->modules.entry);
    bool is_cxx = executable &&
                  (module_imports(executable, "__gxx_personality_v0") || module_imports(executable, "_Znwm"));
    const struct unseen_runtime *unseen = unseen_runtime_find(&first->modules);
    if (*snapshot->runtime || unseen || is_cxx)
        text_append(&text, ", %s", *snapshot->runtime ? snapshot->runtime : unseen ? unseen->name : "C++");
    text_append(&text, "%s%s)", *snapshot->allocator ? ", " : "", snapshot->allocator);
    size_t others = 0;
    vec_each (member, &diagnosis->members)
        others += *member != first && (!*(*member)->snapshot.ended || *snapshot->ended);
    if (others)
        text_append(&text, " and %zu more process%s", others, others == 1 ? "" : "es");
    return text;
}

// Each shared page counts once. 0 if that cannot be told.
static uint64_t family_bytes(const struct diagnosis *diagnosis)
{
    uint64_t bytes = 0;
    vec_each (member, &diagnosis->members) {
        if (*(*member)->snapshot.ended)
            continue;
        scoped_free char *rollup =
            target_can(*member, TARGET_LIVE) ? process_read_file(&(*member)->process, "smaps_rollup") : NULL;
        uint64_t share = status_number(rollup, "Pss");
        if (!share)
            return 0;
        bytes += MIN(share, (uint64_t)MAX(0, (*member)->snapshot.rss_bytes));
    }
    return bytes;
}

// Where the shares are unknown: a page that several have counts for each. 0 if fewer than two run.
static uint64_t summed_rss_bytes(const struct diagnosis *diagnosis)
{
    uint64_t bytes = 0;
    size_t running = 0;
    vec_each (member, &diagnosis->members) {
        if (!*(*member)->snapshot.ended) {
            bytes += (uint64_t)MAX(0, (*member)->snapshot.rss_bytes);
            running++;
        }
    }
    return running > 1 ? bytes : 0;
}

static void append_growth(char **text, const struct diagnosis *diagnosis)
{
    double time_left_ms = NAN;
    vec_each (finding, &diagnosis->findings.list)
        time_left_ms =
            finding->kind == FINDING_GROWING ? fmin(time_left_ms, finding->time_left_ms) : time_left_ms;
    if (diagnosis->bytes_per_s > 0)
        text_append(text, "; growing %s/s", SIZE(diagnosis->bytes_per_s));
    if (time_left_ms < TIME_LEFT_MAX_MS)
        text_append(text, ", full in %s", format_duration(time_left_ms).text);
}

static char *describe_state(const struct diagnosis *diagnosis)
{
    struct target *first = diagnosis->members.items[0];
    const struct surveys *surveys = surveys_of(first);
    uint64_t together = diagnosis->members.count > 1 ? family_bytes(diagnosis) : 0;
    if (target_can(first, TARGET_SAVED))
        return xasprintf("a core with %s of data",
                         SIZE(surveys->count ? MAX(0, surveys->taken->rss_bytes) : 0));
    uint64_t summed = summed_rss_bytes(diagnosis);
    if (*first->snapshot.ended && !together && !summed)
        return xstrdup(oom_kill_verdict(&first->snapshot) == OOM_NO ? first->snapshot.ended : "killed");
    char *text = together ? xasprintf("%s together", SIZE(together))
                 : summed ? xasprintf("RSS adds up to %s", SIZE(summed))
                          : xasprintf("RSS %s", first->snapshot.rss_bytes == UNKNOWN
                                                    ? "unknown"
                                                    : SIZE(first->snapshot.rss_bytes));
    struct cgroup_usage usage = cgroup_usage_of(first);
    if (usage.limit_bytes != UNKNOWN)
        text_append(&text, " of a %s limit", SIZE(usage.limit_bytes));
    append_growth(&text, diagnosis);
    return text;
}

static bool has_read_every_heap(const struct diagnosis *diagnosis)
{
    vec_each (member, &diagnosis->members)
        if (!surveys_of(*member)->taken->has_split &&
            (!*(*member)->snapshot.ended || member == diagnosis->members.items))
            return false;
    return true;
}

static char *describe_health(const struct diagnosis *diagnosis)
{
    if (diagnosis->findings.list.count)
        return xstrdup("");
    const struct target *first = diagnosis->members.items[0];
    if (target_can(first, TARGET_SAVED))
        return xstrdup("Healthy, as far as one moment shows: nothing much is lost or held.");
    return xstrdup(has_read_every_heap(diagnosis)
                       ? "Healthy: nothing grows, and nothing much is lost or held."
                       : "Healthy, as far as it was seen: nothing grew, and nothing held much.");
}

// Of the process that the first finding is about.
static char *describe_parts(const struct diagnosis *diagnosis)
{
    struct target *target =
        diagnosis->findings.list.count ? diagnosis->findings.list.items->target : diagnosis->members.items[0];
    const struct surveys *surveys = surveys_of(target);
    const struct survey *survey = &surveys->taken[surveys->count ? surveys->count - 1 : 0];
    if (!surveys->count || !survey->has_split)
        return xstrdup("");
    char *text = diagnosis->members.count > 1 ? xasprintf("pid %d: ", target->snapshot.pid) : xstrdup("");
    uint64_t left[PARTS];
    memcpy(left, survey->split.parts.bytes, sizeof left);
    left[PART_AGENT] = 0;
    for (size_t shown = 0; shown < PARTS; shown++) {
        enum part largest = 0;
        for (enum part part = 0; part < PARTS; part++)
            largest = left[part] > left[largest] ? part : largest;
        if (left[largest] <= (uint64_t)survey->rss_bytes / 100)
            break;
        scoped_free char *part =
            xasprintf("%s%s %s", shown ? " | " : "", part_names[largest], SIZE(left[largest]));
        if (largest == PART_RUNTIME && survey->has_runtime && verdicts_has_runtime_heap(target))
            text_append(
                &part, " (%s live)",
                SIZE((uint64_t)survey->runtime.total_bytes - holders_unreached_bytes(&survey->runtime)));
        if (strlen(text) + strlen(part) > PARTS_COLUMNS)
            break;
        text_append(&text, "%s", part);
        left[largest] = 0;
    }
    return text;
}

static char *describe_cost(const struct diagnosis *diagnosis, bool estimated)
{
    struct target *first = diagnosis->members.items[0];
    char *text = xstrdup("");
    if (!target_can(first, TARGET_SAVED))
        text_append(&text, "%s for %s", target_can(first, TARGET_LIVE) ? "watched" : "recorded",
                    format_duration(observation_ms(&(struct observation){.target = first})).text);
    if (target_can(first, TARGET_LIVE) && diagnosis->pause_ms > 0)
        text_append(&text, "; paused for at most %s", format_duration(diagnosis->pause_ms).text);
    if (diagnosis->surveyed && diagnosis->surveyed < diagnosis->members.count)
        text_append(&text, "; %zu heaps read", diagnosis->surveyed);
    size_t ended = 0;
    vec_each (member, &diagnosis->members)
        ended += *(*member)->snapshot.ended && !*first->snapshot.ended;
    if (ended)
        text_append(&text, "; %zu ended meanwhile", ended);
    if (estimated)
        text_append(&text, "%sestimated", *text ? "; " : "");
    return text;
}

void summary_add(struct table *table, const struct diagnosis *diagnosis)
{
    char *lines[] = {[SUMMARY_PROCESS] = describe_process(diagnosis),
                     [SUMMARY_STATE] = describe_state(diagnosis),
                     [SUMMARY_HEALTH] = describe_health(diagnosis),
                     [SUMMARY_PARTS] = describe_parts(diagnosis),
                     [SUMMARY_COST] = describe_cost(diagnosis, table->estimated)};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        vec_push(&table->summary, table_copy_text(table, lines[i]));
        free(lines[i]);
    }
}
