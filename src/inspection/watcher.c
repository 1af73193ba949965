#include "inspection/watcher.h"

#include "base/clock.h"
#include "base/progress.h"
#include "inspection/live_target.h"
#include "inspection/oom_kill.h"
#include "proc/listing.h"

#include <fcntl.h>
#include <string.h>

#define SPARE_FDS 1024 // the low descriptors are left for other work

// What it takes to tell how a process that is only watched has ended.
struct witness {
    struct process process;
    struct oom_watch oom;
};

// A process that we have seen, whether it matches or not.
struct seen {
    pid_t pid;
    uint64_t start_ticks;
    char *line;                     // the latest: the patterns are tried again only when it changes
    const struct watch_rule *match; // of that line, or NULL

    // While it is followed.
    struct target *target;
    const struct watch_rule *rule;
    char *first_line;
    struct halves rss, vsz;
    struct witness *witness; // NULL if descriptors are short
    bool tried;              // we have tried to trace it
};

typedef VEC(struct seen) seen_list;

static struct watcher {
    struct inspection *inspection;
    struct watcher_options options;
    struct lister lister;
    seen_list before, now; // by rising pid, as /proc lists them
    size_t next;           // in `before`
    size_t traced;
    int64_t oom_kills; // on the machine, as this scan began
} watcher;

static struct watch_result judge(const struct seen *seen)
{
    const struct halves_rule *rule = &seen->rule->halves;
    struct watch_result result = {
        .target = seen->target, .first_line = seen->first_line, .samples = seen->rss.count};
    if (halves_compare(&seen->rss, rule, &result.rss) && halves_compare(&seen->vsz, rule, &result.vsz))
        result.verdict = MAX(result.rss.percent, result.vsz.percent) > rule->allowed_percent ? VERDICT_GROWING
                         : result.rss.percent < -rule->allowed_percent ? VERDICT_SHRINKING
                                                                       : VERDICT_STEADY;
    return result;
}

static void announce(const struct seen *seen)
{
    struct watch_result result = judge(seen);
    watcher.options.judged(watcher.options.context, &result);
}

static void drop_target(struct seen *seen)
{
    watcher.traced -= target_can(seen->target, TARGET_LIVE);
    inspection_drop(watcher.inspection, TAKE(seen->target));
}

static bool move_high(int *fd)
{
    scoped_close int low = *fd;
    *fd = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, SPARE_FDS);
    return low < 0 || *fd >= 0;
}

static void drop_witness(struct seen *seen)
{
    if (!seen->witness)
        return;
    oom_watch_deinit(&seen->witness->oom);
    process_close(&seen->witness->process);
    free(TAKE(seen->witness));
}

// Its cgroup is read again when the kernel has killed something, and ever more rarely in case it was moved.
static void update_witness(struct seen *seen)
{
    struct process process;
    uint64_t samples = seen->rss.count;
    if (!samples && process_open(&process, seen->pid, ERROR_LOGGED)) {
        *(seen->witness = xmalloc(sizeof *seen->witness)) = (struct witness){.process = process};
        if (!move_high(&seen->witness->process.dir) || !move_high(&seen->witness->process.pidfd))
            drop_witness(seen);
    }
    struct witness *witness = seen->witness;
    if (!witness || (samples & (samples - 1) && witness->oom.machine_kills == watcher.oom_kills))
        return;
    oom_watch_update(&witness->oom, &witness->process);
    if (witness->oom.cgroup.levels && witness->oom.cgroup.dir < SPARE_FDS &&
        !move_high(&witness->oom.cgroup.dir))
        drop_witness(seen);
}

static void forget_samples(struct seen *seen)
{
    drop_witness(seen);
    free(TAKE(seen->first_line));
    halves_deinit(&seen->rss);
    halves_deinit(&seen->vsz);
    seen->rss = seen->vsz = (struct halves){0};
}

static void unfollow(struct seen *seen, const char *how)
{
    if (!seen->target)
        return;
    struct snapshot *snapshot = &seen->target->snapshot;
    if (target_can(seen->target, TARGET_LIVE))
        target_sample(seen->target);
    else if (!seen->witness || !oom_kill_detect(snapshot, &seen->witness->oom, &seen->witness->process))
        snprintf(snapshot->ended, sizeof snapshot->ended, "%s", how);
    announce(seen);
    drop_target(seen);
    forget_samples(seen);
}

static void forget_process(struct seen *seen)
{
    unfollow(seen, "ended");
    free(seen->line);
}

static unsigned watched_abilities(const struct target *target)
{
    (void)target;
    return TARGET_LOCAL;
}

static const struct target_type watched_type = {.description = "a process that is only watched",
                                                .abilities = watched_abilities};

static struct target *plain_target(const struct listed *process)
{
    struct target *target = target_create(&watched_type, process->pid, xstrdup(process->command));
    error_set(&target->refusal, "`watch` reads only RSS and VSZ, until --trace attaches");
    return target;
}

// A traced target has been sampled by the tick, without our agent's pages.
static void sample(struct seen *seen, const struct listed *process)
{
    if (seen->target && target_can(seen->target, TARGET_LIVE) && *seen->target->snapshot.ended) {
        if (process_has_ended(&seen->target->process))
            return;
        drop_target(seen); // it ran another program, which still matches
    }
    int64_t rss_bytes = 0, vsz_bytes = 0;
    if (!listed_sizes(process, &rss_bytes, &vsz_bytes))
        return;
    struct target *target = seen->target ?: plain_target(process);
    struct snapshot *snapshot = &target->snapshot;
    if (!target_can(target, TARGET_LIVE)) {
        snapshot->time_ms = clock_wall_ms();
        snapshot->elapsed_ms = (int64_t)(clock_now_ms() - target->began_ms);
        snapshot->rss_bytes = rss_bytes;
        snapshot->vsz_bytes = vsz_bytes;
    }
    if (!seen->target)
        inspection_add(watcher.inspection, seen->target = target);
    if (!seen->first_line) {
        seen->first_line = xstrdup(process->line);
        seen->rule = seen->match;
    }
    update_witness(seen);
    halves_add(&seen->rss, (uint64_t)MAX(0, snapshot->rss_bytes) / KIB);
    halves_add(&seen->vsz, (uint64_t)MAX(0, snapshot->vsz_bytes) / KIB);
}

static bool is_same_process(const struct seen *seen)
{
    struct process process;
    struct process_stat stat;
    if (!process_open(&process, seen->pid, ERROR_LOGGED))
        return false;
    bool same = process_stat(&process, &stat) && stat.start_ticks == seen->start_ticks;
    process_close(&process);
    return same;
}

static void start_tracing(struct seen *seen)
{
    struct error err;
    seen->tried = true;
    if (!is_same_process(seen))
        return;
    struct target *traced = live_target_create(&watcher.inspection->options, seen->pid, &err);
    if (!traced || !traced->trace) {
        progress_notice("pid %d looks leaky, but cannot be traced: %s", seen->pid,
                        traced ? error_text(&traced->refusal).text : error_text(&err).text);
        if (traced)
            target_destroy(traced);
        return;
    }
    progress_notice("pid %d looks leaky: tracing it", seen->pid);
    drop_target(seen);
    inspection_add(watcher.inspection, seen->target = traced);
    watcher.traced++;
}

static const struct watch_rule *rule_for(const char *line)
{
    for (size_t i = 0; i < watcher.options.rule_count; i++) {
        const struct watch_rule *rule = &watcher.options.rules[i];
        if (regexec(&rule->select, line, 0, NULL, 0) == 0 &&
            !(rule->excludes && regexec(&rule->exclude, line, 0, NULL, 0) == 0))
            return rule;
    }
    return NULL;
}

// Carries a process over from the last scan, and forgets those before it that are gone.
static struct seen *carry_over(const struct listed *process)
{
    while (watcher.next < watcher.before.count && watcher.before.items[watcher.next].pid <= process->pid) {
        struct seen *old = &watcher.before.items[watcher.next++];
        if (old->pid == process->pid && old->start_ticks == process->start_ticks)
            return vec_push(&watcher.now, *old);
        forget_process(old);
    }
    return vec_push(&watcher.now, (struct seen){.pid = process->pid, .start_ticks = process->start_ticks});
}

static void visit(void *context, const struct listed *process)
{
    (void)context;
    struct seen *seen = carry_over(process);
    if (!seen->line || strcmp(seen->line, process->line) != 0) {
        free(seen->line);
        seen->line = xstrdup(process->line);
        seen->match = rule_for(seen->line);
    }
    if (seen->match)
        sample(seen, process);
    else
        unfollow(seen, "stopped matching");
}

static bool scan(struct error *err)
{
    watcher.oom_kills = oom_machine_kills();
    if (!lister_scan(&watcher.lister, visit, NULL, err))
        return false;
    while (watcher.next < watcher.before.count)
        forget_process(&watcher.before.items[watcher.next++]);
    seen_list spare = watcher.before;
    watcher.before = watcher.now;
    watcher.now = spare;
    watcher.now.count = watcher.next = 0;
    vec_each (seen, &watcher.before)
        if (watcher.options.trace && seen->target && !seen->tried && watcher.traced < WATCHER_TRACED_MAX &&
            judge(seen).verdict == VERDICT_GROWING)
            start_tracing(seen);
    return true;
}

bool watcher_start(struct inspection *inspection, const struct watcher_options *options, struct error *err)
{
    inspection->options.sites_only = true;
    watcher = (struct watcher){.inspection = inspection, .options = *options};
    return scan(err);
}

void watcher_stop(void)
{
    vec_each (seen, &watcher.before) {
        if (seen->target)
            announce(seen);
        forget_samples(seen);
        free(seen->line);
    }
    vec_deinit(&watcher.before);
    vec_deinit(&watcher.now);
    lister_deinit(&watcher.lister);
    watcher.inspection = NULL;
}

static void ticked(struct inspection *inspection)
{
    struct error err;
    if (watcher.inspection == inspection && !scan(&err))
        progress_notice("%s", error_text(&err).text);
}

static const struct extension extension = {.stage = STAGE_TARGETS, .ticked = ticked};
REGISTER(extensions, extension);
