#include "inspection/target.h"

#include "base/clock.h"
#include "base/progress.h"
#include "inject/transfers/resume.h"
#include "runtime/runtime.h"
#include "runtime/scripts.h"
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

static struct script_plan plan_scripts(struct target *target)
{
    const struct script_source *source = target->plugin ? target->plugin->scripts : NULL;
    struct script_plan plan = {0};
    struct error err;
    if (source && !source->plan(&target->modules, &plan, &err))
        snprintf(plan.note, sizeof plan.note, "%.180s, so sites have native stacks and no script lines",
                 err.message);
    return plan;
}

static void start_tracing(struct target *target)
{
    const struct inspection_options *options = target->options;
    if (options->no_inject) {
        error_set(&target->refusal, "this needs to change the process, which --no-inject forbids");
        return;
    }
    if (!trace_lock(&target->lock, &target->process, &target->refusal) || options->objects_only)
        return;
    struct script_plan scripts = plan_scripts(target);
    target->trace =
        trace_start(&target->modules, &target->symbolizer, &options->trace, &scripts, &target->refusal);
    target->snapshot.tracing = target->trace != NULL;
}

static void identify(struct target *target)
{
    struct snapshot *snapshot = &target->snapshot;
    scoped_vec allocator_list allocators = {0};
    if (!target->options->objects_only) // it reads the symbols of every module
        allocators_find(&target->modules, &allocators);
    snprintf(snapshot->allocator, sizeof snapshot->allocator, "%s",
             allocators.count ? allocators.items[0].name : "");
    target->plugin = plugin_detect(&target->modules);
    snprintf(snapshot->runtime, sizeof snapshot->runtime, "%s", target->plugin ? target->plugin->name : "");
}

static struct target *try_create(const struct inspection_options *options, pid_t pid, struct error *err)
{
    struct process process;
    if (pid == getpid()) {
        error_set(err, "pid %d is this meminspect itself; choose another process", pid);
        return NULL;
    }
    if (!process_open(&process, pid, err))
        return NULL;
    struct target *target = xcalloc(1, sizeof *target);
    *target = (struct target){
        .options = options,
        .snapshot = {.pid = pid,
                     .command = process_command(&process),
                     .rss_bytes = UNKNOWN,
                     .vsz_bytes = UNKNOWN},
        .live = true,
        .process = process,
        .symbolizer.skip = options->skip,
    };
    target->readable = modules_init(&target->modules, &target->process, &target->refusal);
    if (target->readable) {
        identify(target);
        start_tracing(target);
    }
    target->began_ms = clock_now_ms();
    return target;
}

// Whether it has run another program as we attached, or its loader has not yet brought in the libraries.
static bool is_between_programs(const struct target *target)
{
    const struct modules *modules = &target->modules;
    if (target->trace || process_has_ended(&target->process))
        return false;
    if (!target->readable)
        return target->refusal.kind == ERROR_GONE;
    bool only_loader = modules->loader_base && modules->loaded.count <= MODULES_AT_EXEC &&
                       !modules_named(modules, "ld-musl");
    return memory_is_gone(&modules->memory) || !modules->entry || only_loader ||
           target->refusal.kind == ERROR_GONE;
}

struct target *target_create(const struct inspection_options *options, pid_t pid, struct error *err)
{
    struct target *target = try_create(options, pid, err);
    for (int tries = 1; target && is_between_programs(target) && tries < EXEC_TRIES; tries++) {
        target_destroy(target);
        clock_sleep_us(EXEC_RETRY_US);
        target = try_create(options, pid, err);
    }
    return target;
}

struct target *target_create_child(struct target *root, uint32_t child_slot, struct process process)
{
    struct target *target = xcalloc(1, sizeof *target);
    *target = (struct target){
        .snapshot = {.pid = process.pid, .rss_bytes = UNKNOWN, .vsz_bytes = UNKNOWN},
        .live = true,
        .process = process,
        .options = root->options,
        .symbolizer.skip = root->symbolizer.skip,
        .plugin = root->plugin,
        .began_ms = clock_now_ms(),
        .family_root = root,
        .child_slot = child_slot,
    };
    struct snapshot *snapshot = &target->snapshot;
    snapshot->command = process.dir < 0 ? xstrdup(root->snapshot.command) : process_command(&process);
    memcpy(snapshot->allocator, root->snapshot.allocator, sizeof snapshot->allocator);
    memcpy(snapshot->runtime, root->snapshot.runtime, sizeof snapshot->runtime);
    target->readable = modules_init(&target->modules, &target->process, &target->refusal);
    if (target->readable)
        trace_lock(&target->lock, &target->process, &target->refusal);
    target->trace =
        trace_adopt(root->trace, child_slot, target->lock.held ? &target->modules : NULL, &target->refusal);
    snapshot->tracing = target->trace != NULL;
    return target;
}

void target_destroy(struct target *target)
{
    if (target->live) {
        trace_destroy(target->trace);
        symbolizer_deinit(&target->symbolizer);
        if (target->readable)
            modules_deinit(&target->modules);
        trace_unlock(&target->lock);
        process_close(&target->process);
    }
    map_each (slot, &target->slots)
        free(slot->value);
    map_deinit(&target->slots);
    snapshot_deinit(&target->snapshot);
    free(target);
}

bool target_is_running(const struct target *target)
{
    return target->live && !process_has_ended(&target->process) &&
           !(target->readable && memory_is_gone(&target->modules.memory));
}

bool target_may_change(const struct target *target, struct error *err)
{
    if (!target->lock.held)
        *err = target->refusal;
    return target->lock.held;
}

// Its memory goes a moment before the process does, and also when it runs another program.
static void describe_end(const struct process *process, char *text, size_t size)
{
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
    else if (WIFSIGNALED(status) && sigabbrev_np(WTERMSIG(status)))
        snprintf(text, size, "killed by SIG%s", sigabbrev_np(WTERMSIG(status)));
    else if (WIFSIGNALED(status))
        snprintf(text, size, "killed by signal %d", WTERMSIG(status));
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
    snapshot->sample_bytes = (int64_t)counter_reader_sampling(reader);
    snapshot->agent_bytes = (int64_t)counter_reader_agent_bytes(reader);
    snapshot->pause_ms = (double)target->trace->pause_ns / NS_PER_MS;
}

void target_sample(struct target *target)
{
    struct snapshot *snapshot = &target->snapshot;
    if (!target->live || *snapshot->ended)
        return;
    bool measured = residency_read(&target->residency, &target->process, target->readable, target->trace);
    // Asked before the counters are read, so that the last reading is of their final values.
    bool running = target_is_running(target);
    snapshot->time_ms = clock_wall_ms();
    snapshot->elapsed_ms = (int64_t)(clock_now_ms() - target->began_ms);
    if (running && measured) {
        target->measurements++;
        snapshot->rss_bytes = target->residency.rss_bytes;
        snapshot->vsz_bytes = target->residency.vsz_bytes;
    }
    if (snapshot->tracing)
        sample_agent(target);
    if (!running) {
        if (target->measurements < 2) // the one figure may be from before its main()
            snapshot->rss_bytes = snapshot->vsz_bytes = UNKNOWN;
        describe_end(&target->process, snapshot->ended, sizeof snapshot->ended);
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
        return error_set(err, "%s; the agent is still counting: remove it with `meminspect detach %d`",
                         err->message, target->process.pid);
    target->snapshot.tracing = false;
    family_clean_descendants(&target->process, &identities, target->trace->access.ignore_seccomp);
    if (removal == REMOVAL_INERT && target_is_running(target)) {
        thinning_release(target->trace);
        progress_notice("hooks removed from pid %d, but the agent stays mapped: %.*s. The next "
                        "attach or `meminspect detach %d` takes care of it",
                        target->process.pid, (int)strcspn(err->message, ";"), err->message,
                        target->process.pid);
    }
    return true;
}

bool target_withdraw(struct target *target, struct error *err)
{
    target_sample(target);
    target->withdrawn = !target->snapshot.tracing || remove_agent(target, err);
    return target->withdrawn;
}

bool target_leave(struct target *target, struct error *err)
{
    target_sample(target);
    bool ok = !target->live || !target->snapshot.tracing || !target->lock.held || target->options->keep ||
              remove_agent(target, err);
    if (target->live)
        resume_leave(&target->process);
    return ok;
}

void **target_slot(struct target *target, const void *owner)
{
    void **slot = map_get(&target->slots, (uintptr_t)owner);
    if (!slot)
        map_put(&target->slots, (uintptr_t)owner, slot = xcalloc(1, sizeof *slot));
    return slot;
}
