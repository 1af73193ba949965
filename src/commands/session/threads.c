#include "base/clock.h"
#include "base/progress.h"
#include "corefile/core.h"
#include "inject/backtrace.h"
#include "inject/stop.h"
#include "inject/tracer.h"
#include "report/command.h"

#include <string.h>

#define TRIES_MAX 20
#define RETRY_US 500

static const struct column columns[] = {
    {.key = "tid", .title = "TID", .type = COLUMN_ID, .help = "the thread"},
    {.key = "name", .title = "NAME", .type = COLUMN_TEXT, .help = "its name"},
    {.key = "frames", .title = "FRAMES", .type = COLUMN_FRAMES, .help = "where it is, innermost first"},
};

struct glimpse {
    struct target *target;
    struct unwinder *unwinder;
    const struct script_stacks *scripts; // NULL if there are none to read
    void *script_reader;
    struct notes text;

    // Of one thread.
    pid_t tid, inner_tid;
    struct backtrace trace;
    frame_list script_frames;
};

static void glimpse_init(struct glimpse *glimpse, struct target *target, struct table *table)
{
    const struct runtime *runtime = target_runtime(target);
    const struct script_stacks *scripts = runtime && runtime->scripts ? runtime->scripts->stacks : NULL;
    struct error err;
    *glimpse = (struct glimpse){.target = target, .unwinder = unwinder_create(&target->modules)};
    if (scripts && (glimpse->script_reader = scripts->open(&target->modules, &err)))
        glimpse->scripts = scripts;
    else if (scripts)
        table_note(table, "there are no script frames: %s", error_text(&err).text);
}

static void glimpse_deinit(struct glimpse *glimpse)
{
    unwinder_destroy(glimpse->unwinder);
    if (glimpse->scripts)
        glimpse->scripts->close(glimpse->script_reader);
    notes_deinit(&glimpse->text);
    vec_deinit(&glimpse->script_frames);
}

static void read_frames(struct glimpse *glimpse, const struct stopped_thread *thread)
{
    backtrace_take(glimpse->unwinder, thread, &glimpse->trace);
    glimpse->script_frames.count = 0;
    if (glimpse->scripts)
        glimpse->scripts->read(glimpse->script_reader,
                               (struct script_thread){glimpse->inner_tid,
                                                      registers_thread_pointer(&thread->regs),
                                                      registers_sp(&thread->regs)},
                               &glimpse->script_frames, &glimpse->text);
}

// One thread at a time, so that each stops only for as long as its own stack takes.
static bool take(void *context, struct error *err)
{
    struct glimpse *glimpse = context;
    scoped_stop struct stop stop = {0};
    if (!stop_one(&stop, &glimpse->target->process, glimpse->tid, err))
        return false;
    read_frames(glimpse, &stop.threads.items[0]);
    return true;
}

// A script reader has no unwind tables, but a thread is out of it again within microseconds.
static bool is_in_script_reader(const struct glimpse *glimpse)
{
    const struct backtrace *trace = &glimpse->trace;
    const struct runtime *runtime = target_runtime(glimpse->target);
    return runtime && runtime->scripts && glimpse->target->snapshot.tracing && !trace->complete &&
           trace->count && !modules_at(&glimpse->target->modules, trace->addresses[trace->count - 1] - 1);
}

static bool take_outside_reader(struct glimpse *glimpse, struct error *err)
{
    for (int tries = 1; tracer_run(take, glimpse, err); tries++, clock_sleep_us(RETRY_US))
        if (tries == TRIES_MAX || !is_in_script_reader(glimpse))
            return true;
    return false;
}

// As in a site, the script's frames come together, before the interpreter's loop or else last.
static struct stack *name_stack(const struct glimpse *glimpse, struct table *table)
{
    struct target *target = glimpse->target;
    const struct backtrace *trace = &glimpse->trace;
    const char *evaluator = glimpse->scripts ? glimpse->scripts->evaluator : NULL;
    scoped_vec frame_list native = {0};
    for (size_t i = 0; i < trace->count; i++)
        symbolizer_append(&target->symbolizer, modules_at(&target->modules, trace->addresses[i] - 1),
                          trace->addresses[i], &native);
    struct stack *stack = table_stack(table);
    size_t next = 0;
    for (; next < native.count && !(evaluator && strcmp(native.items[next].function ?: "", evaluator) == 0);
         next++)
        vec_push(&stack->frames, native.items[next]);
    vec_each (frame, &glimpse->script_frames)
        vec_push(&stack->frames, (struct frame){.script = true,
                                                .function = table_copy_text(table, frame->function),
                                                .file = table_copy_text(table, frame->file),
                                                .line = frame->line});
    for (; next < native.count; next++)
        vec_push(&stack->frames, native.items[next]);
    return stack;
}

// A core has the name of the main thread alone.
static bool add_saved(struct glimpse *glimpse, const struct core *core, struct table *table,
                      struct error *err)
{
    for (size_t i = 0; i < core->threads.count && progress_step("unwinding threads", i, core->threads.count);
         i++) {
        const struct core_thread *thread = &core->threads.items[i];
        glimpse->inner_tid = thread->tid;
        read_frames(glimpse, &(struct stopped_thread){.tid = thread->tid, .regs = thread->regs});
        TABLE_ROW(table, NUMBER(thread->tid), TEXT(thread->tid == core->process.pid ? core->name : NULL),
                  STACK(name_stack(glimpse, table)));
    }
    if (table_rows(table) && core->signal)
        table_note(table, "%s in thread %d", glimpse->target->snapshot.ended, core->threads.items[0].tid);
    return table_rows(table) || error_set(err, "its threads are unknown");
}

static bool add_live(struct glimpse *glimpse, struct table *table, struct error *err)
{
    const struct process *process = &glimpse->target->process;
    scoped_vec pid_list tids = {0};
    process_threads(process, &tids);
    bool any = false;
    for (size_t i = 0; i < tids.count && progress_step("unwinding threads", i, tids.count); i++) {
        struct process_stat stat;
        glimpse->tid = tids.items[i];
        if (!thread_stat(process, glimpse->tid, &stat) || stat.state == 'Z')
            continue;
        glimpse->inner_tid = glimpse->scripts ? thread_inner_tid(process, glimpse->tid) : 0;
        bool taken = take_outside_reader(glimpse, err);
        TABLE_ROW(table, NUMBER(glimpse->tid), TEXT(table_copy_text(table, stat.name)),
                  STACK(taken ? name_stack(glimpse, table) : NULL));
        if (!taken)
            table_note(table, "%s", error_text(err).text);
        any |= taken;
    }
    return table_rows(table) ? any : error_set(err, "the process has ended");
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    const struct core *core = core_of(&target->modules.memory);
    if (!core && !modules_refresh(&target->modules, err))
        return false;
    SCOPED(glimpse_deinit) struct glimpse glimpse;
    glimpse_init(&glimpse, target, table);
    bool ok = core ? add_saved(&glimpse, core, table, err) : add_live(&glimpse, table, err);
    return progress_cancelled() ? error_cancelled(err) : ok;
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
