#include "trace/install/reader.h"

#include "base/clock.h"
#include "base/log.h"
#include "inject/stop.h"
#include "inject/tracer.h"
#include "trace/image.h"
#include "trace/install/late_hooks.h"
#include "trace/install/other_entries.h"
#include "trace/thread_records.h"

#include <link.h>
#include <stdio.h>

#define TRIES 20
#define RETRY_US 1000

struct installing {
    struct trace *trace;
    const struct script_plan *plan;
};

uint64_t reader_interpreter(const struct trace *trace)
{
    struct agent_script script = {0};
    memory_read(&trace->access.memory, CONFIG_AT(trace->image_base, settings.script), &script, sizeof script);
    return script.state == READER_OFF ? 0 : script.interpreter;
}

static bool set_state(const struct trace *trace, uint32_t state)
{
    return memory_write(&trace->access.memory, CONFIG_AT(trace->image_base, settings.script.state), &state,
                        sizeof state);
}

// The agent turns a reader off when the loader announces an unmapping, so it must not get one after that.
static bool loader_is_idle(const struct trace *trace)
{
    uint64_t list = 0;
    struct r_debug debug = {0};
    memory_read(&trace->access.memory, CONFIG_AT(trace->image_base, settings.loader), &list, sizeof list);
    memory_read(&trace->access.memory, list, &debug, sizeof debug);
    return debug.r_state != RT_DELETE;
}

// The state is written last, so the target runs on correctly if we die after any step.
static bool apply(void *context, struct error *err)
{
    const struct installing *installing = context;
    const struct trace *trace = installing->trace;
    const struct script_plan *plan = installing->plan;
    const struct memory *memory = &trace->access.memory;
    struct modules *modules = trace->access.modules;
    const struct module *interpreter = modules_at(modules, plan->interpreter);
    scoped_stop struct stop stop = {0};
    if (!stop_all(&stop, trace->access.process, err) || !modules_refresh(modules, err))
        return false;
    if (!loader_is_idle(trace) || modules_at(modules, plan->interpreter) != interpreter)
        return error_again(err, "pid %d is unloading libraries", trace->access.process->pid);
    struct agent_script script = image_script_settings(trace->image_base, modules, plan);
    script.state = READER_OFF;
    uint64_t earlier = 0;
    memory_read(memory, CONFIG_AT(trace->image_base, settings.script.next), &earlier, sizeof earlier);
    if (earlier && set_state(trace, READER_OFF) && thread_records_any_reading(memory, trace->image_base))
        return error_again(err, "a thread of pid %d is still in the earlier script reader",
                           trace->access.process->pid);
    return (thread_write_code(stop.threads.items, memory, trace->image_base + IMAGE_READER, plan->reader,
                              (size_t)(plan->reader_end - plan->reader)) &&
            memory_write(memory, CONFIG_AT(trace->image_base, script_facts), plan->facts,
                         sizeof plan->facts) &&
            memory_write(memory, CONFIG_AT(trace->image_base, settings.script), &script, sizeof script) &&
            set_state(trace, READER_ON)) ||
           error_errno(err, "cannot write to pid %d", trace->access.process->pid);
}

static void hook_tables(struct trace *trace, struct script_plan *plan)
{
    scoped_vec entry_list entries = {0};
    struct error err;
    table_entries(plan, trace->access.modules, &entries);
    if (entries.count && !late_hooks_add_entries(trace, trace->access.modules, &entries, &err))
        snprintf(
            plan->note, sizeof plan->note,
            "the interpreter's allocator cannot be hooked (%.100s), so small objects are seen only as the "
            "arenas that hold them",
            err.cause);
}

bool reader_install(struct trace *trace, struct script_plan *plan, struct error *err)
{
    struct installing installing = {.trace = trace, .plan = plan};
    if (!stop_check_length(trace->access.process, err))
        return false;
    for (int tries = 1; !tracer_run(apply, &installing, err); tries++) {
        if (err->kind != ERROR_AGAIN || tries == TRIES)
            return false;
        clock_sleep_us(RETRY_US);
    }
    hook_tables(trace, plan);
    log_line("script reader installed in pid %d", trace->access.process->pid);
    trace->scripts = *plan;
    return true;
}
