#include "inspection/live_target.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"
#include "inject/transfers/resume.h"
#include "inspection/live_runtimes.h"
#include "inspection/oom_kill.h"
#include "inspection/self_check.h"
#include "symbols/perf_map.h"
#include "trace/counters/counter_reader.h"
#include "trace/lifecycle/family.h"
#include "trace/lifecycle/lock.h"
#include "trace/lifecycle/start.h"
#include "trace/lifecycle/thinning.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MODULES_AT_EXEC 3 // the program, the loader and the vDSO
#define EXEC_TRIES 5
#define EXEC_RETRY_US 20000

static const struct target_type live_type;

static void start_tracing(struct target *target, const allocator_list *allocators)
{
    const struct inspection_options *options = target->options;
    if (options->no_inject) {
        error_set(&target->refusal, "this needs to change the process, which --no-inject forbids");
        return;
    }
    if (!trace_lock(&target->lock, &target->process, &target->refusal) || options->objects_only)
        return;
    if (target_runtime(target) && target_runtime(target)->before_counting) {
        target_runtime(target)->before_counting(target);
        modules_refresh(&target->modules, ERROR_LOGGED);
    }
    struct script_plan scripts = live_runtimes_plan(target);
    target->trace = trace_start(&target->modules, &target->symbolizer, allocators, &options->trace, &scripts,
                                &target->refusal);
    target->snapshot.tracing = target->trace != NULL;
}

static void identify_and_trace(struct target *target)
{
    struct snapshot *snapshot = &target->snapshot;
    scoped_vec allocator_list allocators = {0};
    if (!target->options->objects_only) // it reads the symbols of every module
        runtimes_find_allocators(&target->modules, &allocators);
    snprintf(snapshot->allocator, sizeof snapshot->allocator, "%s",
             allocators.count ? allocators.items[0].type->name : "");
    runtimes_detect(&target->modules, &target->runtimes);
    snprintf(snapshot->runtime, sizeof snapshot->runtime, "%s",
             target->runtimes.count ? target_runtime(target)->name : "");
    vec_each (allocator, &allocators)
        log_line("pid %d has the allocator %s in %s", snapshot->pid, allocator->type->name,
                 allocator->module->path);
    vec_each (runtime, &target->runtimes)
        log_line("pid %d runs %s", snapshot->pid, (*runtime)->name);
    live_runtimes_find_collector(target);
    start_tracing(target, &allocators);
}

// Takes `process` and `command`. If its memory cannot be read, the target has a `refusal`.
static struct target *open_target(const struct inspection_options *options, struct process process,
                                  char *command)
{
    struct target *target = target_create(&live_type, process.pid, command);
    target->options = options;
    target->process = process;
    target->symbolizer.skip = options->skip;
    target->symbolizer.perf_map = perf_map_create(&target->process);
    modules_init(&target->modules, &target->process, &target->refusal);
    return target;
}

static struct target *try_create(const struct inspection_options *options, pid_t pid, struct error *err)
{
    struct process process;
    if (pid == getpid()) {
        error_set(err, "pid %d is this meminspect itself", pid);
        error_remedy(err, "choose another process");
        return NULL;
    }
    if (!process_open(&process, pid, err))
        return NULL;
    struct target *target = open_target(options, process, process_command(&process));
    if (target_can(target, TARGET_READABLE))
        identify_and_trace(target);
    target->began_ms = clock_now_ms();
    return target;
}

// Whether it has run another program as we attached, or its loader has not yet brought in the libraries.
static bool is_between_programs(const struct target *target)
{
    const struct modules *modules = &target->modules;
    if (target->trace || process_has_ended(&target->process))
        return false;
    if (!target_can(target, TARGET_READABLE))
        return target->refusal.kind == ERROR_GONE;
    bool only_loader = modules->loader_base && modules->loaded.count <= MODULES_AT_EXEC &&
                       !modules_named(modules, "ld-musl");
    return memory_is_gone(&modules->memory) || !modules->entry || only_loader ||
           target->refusal.kind == ERROR_GONE;
}

struct target *live_target_create(const struct inspection_options *options, pid_t pid, struct error *err)
{
    struct target *target = try_create(options, pid, err);
    for (int tries = 1; target && is_between_programs(target) && tries < EXEC_TRIES; tries++) {
        target_destroy(target);
        clock_sleep_us(EXEC_RETRY_US);
        target = try_create(options, pid, err);
    }
    return target;
}

struct target *live_target_create_untraced(const struct inspection_options *options, pid_t pid,
                                           const struct error *reason, struct error *err)
{
    struct inspection_options untraced = *options;
    untraced.objects_only = true;
    struct target *target = live_target_create(&untraced, pid, err);
    if (target)
        target->options = options;
    if (target && target->refusal.kind == ERROR_NONE)
        target->refusal = *reason;
    return target;
}

struct target *live_target_create_child(struct target *root, uint32_t child_slot, struct process process)
{
    struct target *target =
        open_target(root->options, process,
                    process.dir < 0 ? xstrdup(root->snapshot.command) : process_command(&process));
    struct snapshot *snapshot = &target->snapshot;
    target->family_root = root;
    target->child_slot = child_slot;
    vec_each (runtime, &root->runtimes)
        vec_push(&target->runtimes, *runtime);
    memcpy(snapshot->allocator, root->snapshot.allocator, sizeof snapshot->allocator);
    memcpy(snapshot->runtime, root->snapshot.runtime, sizeof snapshot->runtime);
    if (target_can(target, TARGET_READABLE))
        trace_lock(&target->lock, &target->process, &target->refusal);
    target->trace =
        trace_adopt(root->trace, child_slot, target->lock.held ? &target->modules : NULL, &target->refusal);
    snapshot->tracing = target->trace != NULL;
    return target;
}

static void close_process(struct target *target)
{
    trace_destroy(target->trace);
    trace_unlock(&target->lock);
    oom_watch_deinit(&target->oom_watch);
    process_close(&target->process);
}

static unsigned abilities(const struct target *target)
{
    bool readable = target->modules.memory.backend, present = !*target->snapshot.ended && !target->left;
    return TARGET_LIVE | TARGET_LOCAL | (readable ? TARGET_READABLE : 0) |
           (readable && present ? TARGET_STOPPABLE : 0) | (target->lock.held ? TARGET_INJECTABLE : 0) |
           (present ? TARGET_ASKABLE : 0);
}

static bool is_running(const struct target *target)
{
    return !process_has_ended(&target->process) &&
           !(target_can(target, TARGET_READABLE) && memory_is_gone(&target->modules.memory));
}

// A process's memory goes a moment before the process does, and also when it runs another program.
static void describe_end(const struct process *process, struct snapshot *snapshot)
{
    char *text = snapshot->ended;
    size_t size = sizeof snapshot->ended;
    int status = 0;
    struct process_stat stat = {0};
    for (int waits = 0;
         waits < 2000 && !process_has_ended(process) && process_stat(process, &stat) && !stat.vsz_bytes;
         waits++)
        clock_sleep_us(1000);
    if (!process_has_ended(process))
        snprintf(text, size, "ran another program (exec)");
    else if (!process_exit_status(process, &status))
        snprintf(text, size, "ended");
    else if (WIFSIGNALED(status))
        snapshot_set_killed(snapshot, WTERMSIG(status));
    else
        snprintf(text, size, "exited with status %d", WEXITSTATUS(status));
}

static void sample_agent(struct target *target)
{
    struct snapshot *snapshot = &target->snapshot;
    struct counter_reader *reader = target->trace->counter_reader;
    counter_reader_read(reader, &snapshot->stats);
    snapshot->counted = true;
    snapshot->depth = counter_reader_depth(reader);
    snapshot->agent_bytes = (int64_t)counter_reader_agent_bytes(reader);
    snapshot->pause_ms = (double)target->trace->pause_ns / NS_PER_MS;
}

// Before the agent's counters, so that they hold the frees of every collection that counts as finished.
static void sample_collector(struct target *target)
{
    const struct runtime *runtime = target_runtime(target);
    struct collector_state *state = &target->snapshot.collector;
    if (!runtime || !runtime->read_collector || !target_can(target, TARGET_READABLE))
        return;
    if (state->kind == COLLECTOR_UNSEEN || state->kind == COLLECTOR_OF_V8) // it has started a runtime since
        *state = (struct collector_state){0};
    runtime->read_collector(target, state);
}

// Whether the last RSS that was read would mislead beside the final counts. A single one may be from before
// main().
static bool is_rss_stale(const struct target *target, int64_t earlier_live_bytes)
{
    const struct snapshot *snapshot = &target->snapshot;
    return target->measurements < 2 || (snapshot->counted && oom_kill_verdict(snapshot) != OOM_NO) ||
           snapshot->stats.live_bytes - earlier_live_bytes > MAX(snapshot->rss_bytes / 2, (int64_t)MIB);
}

static void sample(struct target *target)
{
    struct snapshot *snapshot = &target->snapshot;
    if (*snapshot->ended)
        return;
    bool measured = residency_read(&target->residency, &target->process, target_can(target, TARGET_READABLE),
                                   target->trace);
    // Asked before the counters are read, so that the last reading is of their final values.
    bool running = target_is_running(target);
    snapshot->time_ms = clock_wall_ms();
    snapshot->elapsed_ms = (int64_t)(clock_now_ms() - target->began_ms);
    if (running && measured) {
        target->measurements++;
        snapshot->rss_bytes = target->residency.rss_bytes;
        snapshot->vsz_bytes = target->residency.vsz_bytes;
        sample_collector(target);
    }
    if (running)
        oom_watch_update(&target->oom_watch, &target->process);
    int64_t earlier_live_bytes = snapshot->stats.live_bytes;
    if (snapshot->tracing)
        sample_agent(target);
    target_sample_managed_sites(target);
    if (running && measured && target_can(target, TARGET_STOPPABLE))
        live_runtimes_follow(target);
    if (snapshot->tracing && running && measured)
        self_check_sample(target);
    if (!running) {
        describe_end(&target->process, snapshot);
        oom_kill_detect(snapshot, &target->oom_watch, &target->process);
        if (is_rss_stale(target, earlier_live_bytes))
            snapshot->rss_bytes = snapshot->vsz_bytes = UNKNOWN;
        snapshot->tracing = false;
        if (target->lock.held) // so that the next program in this process can be attached
            error_set(&target->refusal, "pid %d: %s", snapshot->pid, snapshot->ended);
        trace_unlock(&target->lock);
    }
}

// A process that is on its way out cannot be stopped, and seems to run for a moment longer.
static bool ends_shortly(struct target *target)
{
    for (int waits = 0; waits < 200 && target_is_running(target); waits++)
        clock_sleep_us(1000);
    target_sample(target);
    return *target->snapshot.ended;
}

static bool remove_agent(struct target *target, struct error *err)
{
    enum removal removal = REMOVAL_NOTHING;
    SCOPED(map_deinit) struct map identities = {0};
    family_add_identity(target->trace, &identities);
    if (!trace_remove(&target->trace->access, &removal, err) && !ends_shortly(target))
        return error_wrap(err, "%s, so the agent is still counting", err->cause) ||
               error_remedy(err, "remove it later with `meminspect detach %d`", target->process.pid);
    target->snapshot.tracing = false;
    family_clean_descendants(&target->process, &identities, target->trace->access.ignore_seccomp);
    if (removal == REMOVAL_INERT && target_is_running(target)) {
        thinning_release(target->trace);
        progress_notice("hooks removed from pid %d, but the agent stays mapped: %s. The next "
                        "attach or `meminspect detach %d` takes care of it",
                        target->process.pid, err->cause, target->process.pid);
    }
    return true;
}

bool live_target_withdraw(struct target *target, struct error *err)
{
    target_sample(target);
    target->withdrawn = !target->snapshot.tracing || remove_agent(target, err);
    return target->withdrawn;
}

static bool leave(struct target *target, struct error *err)
{
    target_sample(target);
    bool ok =
        !target->snapshot.tracing || !target->lock.held || target->options->keep || remove_agent(target, err);
    resume_leave(&target->process);
    return ok;
}

static const struct target_type live_type = {
    .description = "a process",
    .abilities = abilities,
    .sample = sample,
    .is_running = is_running,
    .leave = leave,
    .close = close_process,
};
