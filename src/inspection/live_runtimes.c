#include "inspection/live_runtimes.h"

#include "base/clock.h"
#include "base/log.h"
#include "runtime/unseen_runtimes.h"
#include "trace/install/reader.h"

#include <string.h>

// A program starts an interpreter soon after loading it. For so long after the load, we look this often.
#define ALERT_MS 1000
#define ALERT_POLL_MS 2

struct following {
    bool has_main; // a runtime that is in use, so no other can take its place
    bool has_planned_callers;
    uint64_t changed_ms;   // when the libraries last did
    int64_t library_bytes; // with `loads`: what the libraries were at the last look
    uint32_t loads;
    runtime_list waiting;            // loaded, and not yet started
    const struct module *unreadable; // an interpreter that has no reader, which is not tried again
};

static void deinit_following(void *slot)
{
    vec_deinit(&((struct following *)slot)->waiting);
}

static const struct slot_type following_slot = {.size = sizeof(struct following), .deinit = deinit_following};

static struct module *main_interpreter(struct target *target)
{
    const struct runtime *runtime = target_runtime(target);
    return runtime && runtime->scripts ? scripts_interpreter(&target->modules, runtime->scripts->probe)
                                       : NULL;
}

// False if it is too early to tell.
static bool plan_callers(struct target *target, struct script_plan *plan)
{
    struct error err;
    if (target_runtime(target)->plan_callers(&target->modules, plan, &err))
        return true;
    *plan = (struct script_plan){0};
    if (err.kind != ERROR_AGAIN)
        snprintf(plan->note, sizeof plan->note,
                 "%.180s, so native stacks end where the runtime's code begins", err.cause);
    return err.kind != ERROR_AGAIN;
}

struct script_plan live_runtimes_plan(struct target *target)
{
    const struct module *interpreter = main_interpreter(target);
    struct script_plan plan = {0};
    if (target_runtime(target) && target_runtime(target)->plan_callers) {
        plan_callers(target, &plan);
        return plan;
    }
    const struct unseen_runtime *unseen = unseen_runtime_find(&target->modules);
    plan.frame_pointers = unseen && unseen->keeps_frame_pointers;
    struct error err;
    if (interpreter && !target_runtime(target)->scripts->plan(&target->modules, &plan, &err) &&
        err.kind != ERROR_AGAIN)
        snprintf(plan.note, sizeof plan.note, "%.180s, so sites have native stacks and no script lines",
                 err.cause);
    plan.interpreter = interpreter ? interpreter->start : 0;
    plan.least_depth = target->options->skip ? SCRIPT_SKIP_DEPTH : 0;
    return plan;
}

static size_t index_of(const runtime_list *list, const struct runtime *runtime)
{
    size_t index = 0;
    while (index < list->count && list->items[index] != runtime)
        index++;
    return index;
}

static void make_main(struct target *target, const struct runtime *runtime)
{
    const struct runtime **first = target->runtimes.items;
    memmove(first + 1, first, index_of(&target->runtimes, runtime) * sizeof *first);
    *first = runtime;
    snprintf(target->snapshot.runtime, sizeof target->snapshot.runtime, "%s", runtime->name);
    log_line("pid %d runs %s", target->snapshot.pid, runtime->name);
    if (runtime->attach)
        runtime->attach(target);
}

// A runtime joins the list once it has started, and stays in it. It becomes the main one if that is not in
// use.
static void detect(struct target *target, struct following *following)
{
    const struct runtime *main = target_runtime(target);
    bool has_main = main && runtime_usage(main, &target->modules) >= USAGE_STARTED;
    following->waiting.count = 0;
    registry_each (runtime, runtimes) {
        enum usage usage =
            has_main && *runtime == main ? USAGE_STARTED : runtime_usage(*runtime, &target->modules);
        if (usage == USAGE_LOADED)
            vec_push(&following->waiting, *runtime);
        if (usage < USAGE_STARTED)
            continue;
        if (index_of(&target->runtimes, *runtime) == target->runtimes.count)
            vec_push(&target->runtimes, *runtime);
        if (!has_main)
            make_main(target, *runtime);
        has_main = true;
    }
    following->has_main = has_main;
}

static bool libraries_have_changed(const struct target *target, struct following *following)
{
    uint32_t loads = target->snapshot.tracing ? region_usage(&target->trace->region).loads : 0;
    bool changed = following->library_bytes != target->residency.library_bytes || following->loads != loads;
    following->library_bytes = target->residency.library_bytes;
    following->loads = loads;
    following->changed_ms = changed ? clock_now_ms() : following->changed_ms;
    return changed;
}

static bool one_has_started(struct target *target, const struct following *following)
{
    vec_each (runtime, &following->waiting)
        if (runtime_usage(*runtime, &target->modules) != USAGE_LOADED)
            return true;
    return false;
}

// Only for an interpreter that has started: until then the loader may not have relocated its library.
static void renew_reader(struct target *target, struct following *following)
{
    struct module *interpreter = main_interpreter(target);
    if (!interpreter || interpreter == following->unreadable ||
        interpreter->start == reader_interpreter(target->trace))
        return;
    const struct interpreter_probe *probe = target_runtime(target)->scripts->probe;
    if (!probe->has_started(interpreter))
        return;
    struct script_plan plan = live_runtimes_plan(target);
    struct error err;
    // A library that was unloaded while we read it looks like a build that we do not know.
    if (!plan.reader && (!*plan.note || !probe->has_started(interpreter) ||
                         region_usage(&target->trace->region).loads != following->loads)) {
        following->library_bytes = 0;
        return;
    }
    if (!plan.reader) {
        following->unreadable = interpreter;
    } else if (!reader_install(target->trace, &plan, &err)) {
        following->unreadable = err.kind == ERROR_AGAIN ? NULL : interpreter;
        following->library_bytes = 0; // so that the next sample looks again
        snprintf(plan.note, sizeof plan.note, "%.180s, so sites have no script lines", err.cause);
    }
    memcpy(target->trace->scripts.note, plan.note, sizeof plan.note);
}

// For a runtime that has been loaded since the attach.
static void add_caller_reader(struct target *target, struct following *following)
{
    const struct runtime *runtime = target_runtime(target);
    struct script_plan plan = {0};
    struct error err;
    if (!runtime || !runtime->plan_callers || following->has_planned_callers ||
        reader_interpreter(target->trace) || *target->trace->scripts.note)
        return;
    following->has_planned_callers = plan_callers(target, &plan);
    if (!following->has_planned_callers)
        following->library_bytes = 0; // so that the next sample looks again
    if (plan.reader && !reader_install(target->trace, &plan, &err))
        snprintf(plan.note, sizeof plan.note, "%.180s, so native stacks end where the runtime's code begins",
                 err.cause);
    memcpy(target->trace->scripts.note, plan.note, sizeof plan.note);
}

void live_runtimes_find_collector(struct target *target)
{
    const struct unseen_runtime *unseen = target->snapshot.collector.kind || target_runtime(target)
                                              ? NULL
                                              : unseen_runtime_find(&target->modules);
    if (unseen)
        target->snapshot.collector = collector_without_figures(unseen->collector);
}

void live_runtimes_follow(struct target *target)
{
    struct following *following = target_slot(target, &following_slot);
    bool counts = target->snapshot.tracing && target_can(target, TARGET_INJECTABLE);
    bool lost_reader = counts && target->trace->scripts.reader && !reader_interpreter(target->trace);
    if (lost_reader)
        target->trace->scripts.reader = NULL;
    if (libraries_have_changed(target, following) || lost_reader)
        modules_refresh(&target->modules, ERROR_LOGGED);
    else if (!one_has_started(target, following))
        return;
    detect(target, following);
    live_runtimes_find_collector(target);
    if (counts) {
        renew_reader(target, following);
        add_caller_reader(target, following);
    }
}

uint64_t live_runtimes_poll(struct target *target)
{
    struct following *following = target_slot_find(target, &following_slot);
    if (!following || following->has_main || !target->snapshot.tracing ||
        !target_can(target, TARGET_STOPPABLE | TARGET_INJECTABLE))
        return UINT64_MAX;
    uint64_t now_ms = clock_now_ms();
    if (region_usage(&target->trace->region).loads != following->loads ||
        (following->waiting.count && now_ms < following->changed_ms + ALERT_MS))
        live_runtimes_follow(target);
    return following->waiting.count && now_ms < following->changed_ms + ALERT_MS ? now_ms + ALERT_POLL_MS
                                                                                 : UINT64_MAX;
}
