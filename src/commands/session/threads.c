#include "base/progress.h"
#include "corefile/core.h"
#include "inject/backtrace.h"
#include "inject/tracer.h"
#include "report/command.h"

static const struct column columns[] = {
    {.key = "tid", .title = "TID", .type = COLUMN_ID, .help = "the thread"},
    {.key = "name", .title = "NAME", .type = COLUMN_TEXT, .help = "its name"},
    {.key = "frames", .title = "FRAMES", .type = COLUMN_FRAMES, .help = "where it is, innermost first"},
};

struct glimpse {
    const struct process *process;
    struct unwinder *unwinder;
    pid_t tid;
    struct backtrace trace;
};

// One thread at a time, so that each stops only for as long as its own stack takes.
static bool take(void *context, struct error *err)
{
    struct glimpse *glimpse = context;
    scoped_stop struct stop stop = {0};
    if (!stop_one(&stop, glimpse->process, glimpse->tid, err))
        return false;
    backtrace_take(glimpse->unwinder, &stop.threads.items[0], &glimpse->trace);
    return true;
}

static struct stack *name_stack(struct target *target, const struct backtrace *trace, struct table *table)
{
    struct stack *stack = table_stack(table);
    for (size_t i = 0; i < trace->count; i++)
        symbolizer_append(&target->symbolizer, modules_at(&target->modules, trace->addresses[i] - 1),
                          trace->addresses[i], &stack->frames);
    return stack;
}

// A core has the name of the main thread alone.
static bool run_on_core(struct target *target, const struct core *core, struct table *table,
                        struct error *err)
{
    struct unwinder *unwinder = unwinder_create(&target->modules);
    for (size_t i = 0; i < core->threads.count && progress_step("unwinding threads", i, core->threads.count);
         i++) {
        const struct core_thread *thread = &core->threads.items[i];
        struct backtrace trace;
        backtrace_take(unwinder, &(struct stopped_thread){.tid = thread->tid, .regs = thread->regs}, &trace);
        TABLE_ROW(table, NUMBER(thread->tid), TEXT(thread->tid == core->process.pid ? core->name : NULL),
                  STACK(name_stack(target, &trace, table)));
    }
    unwinder_destroy(unwinder);
    if (progress_cancelled() || !table_rows(table))
        return progress_cancelled() ? error_cancelled(err) : error_set(err, "its threads are unknown");
    if (core->signal)
        table_note(table, "%s in thread %d", target->snapshot.ended, core->threads.items[0].tid);
    return true;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    const struct core *core = core_of(&target->modules.memory);
    if (core)
        return run_on_core(target, core, table, err);
    scoped_vec pid_list tids = {0};
    if (!modules_refresh(&target->modules, err))
        return false;
    process_threads(&target->process, &tids);
    struct glimpse glimpse = {.process = &target->process, .unwinder = unwinder_create(&target->modules)};
    bool any = false;
    for (size_t i = 0; i < tids.count && progress_step("unwinding threads", i, tids.count); i++) {
        struct process_stat stat;
        glimpse.tid = tids.items[i];
        if (!thread_stat(&target->process, glimpse.tid, &stat) || stat.state == 'Z')
            continue;
        bool taken = tracer_run(take, &glimpse, err);
        TABLE_ROW(table, NUMBER(glimpse.tid), TEXT(table_copy_text(table, stat.name)),
                  STACK(taken ? name_stack(target, &glimpse.trace, table) : NULL));
        if (!taken)
            table_note(table, "%s", error_text(err).text);
        any |= taken;
    }
    unwinder_destroy(glimpse.unwinder);
    if (progress_cancelled() || !table_rows(table))
        return progress_cancelled() ? error_cancelled(err) : error_set(err, "the process has ended");
    return any;
}

static const struct command threads = {
    .name = "threads",
    .help = "each thread's stack, now",
    .topic = TOPIC_OVERVIEW,
    .flags = NEEDS_MEMORY | PAUSES,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, threads);
