#include "trace/start.h"

#include "base/progress.h"
#include "inject/clone.h"
#include "trace/install.h"
#include "trace/ledger.h"
#include "trace/remove.h"

#include <fcntl.h>

static bool install(struct trace *trace, const struct trace_options *options, struct error *err)
{
    const struct process *process = trace->access.process;
    scoped_presence struct presence presence;
    if (!presence_read(&presence, process, &trace->access.memory, err))
        return false;
    if (presence.counting)
        return install_pick_up(trace, &presence, err);
    if (!trace->allocators.count)
        return error_set(
            err,
            "pid %d has no allocator that we can find: it is a stripped static program, or manages its "
            "own memory as Go does; the read-only reports still work",
            process->pid);
    enum removal removal = REMOVAL_NOTHING;
    if (!trace_remove(&trace->access, &removal, err))
        return false;
    // With no agent, what stays is a call that a killed inspector left running.
    return removal == REMOVAL_INERT && presence.span ? install_over_inert(trace, options, err)
                                                     : install_fresh(trace, options, err);
}

struct trace *trace_start(struct modules *modules, struct namer *namer, const struct trace_options *options,
                          const struct script_plan *scripts, struct error *err)
{
    struct trace *trace = xcalloc(1, sizeof *trace);
    *trace = (struct trace){.modules = modules, .namer = namer, .scripts = *scripts, .region.fd = -1};
    allocators_find(modules, &trace->allocators);
    if (!remote_access_init(&trace->access, modules, options->ignore_seccomp, err) ||
        !install(trace, options, err)) {
        trace_destroy(trace);
        return NULL;
    }
    clone_reap_abandoned(&trace->access);
    memory_read(&trace->access.memory, trace->span + offsetof(struct manifest, note), trace->scripts.note,
                sizeof trace->scripts.note - 1);
    trace->ledger = ledger_create(trace);
    if (trace->shares_thread_pointers)
        progress_notice("some threads of pid %d share a thread pointer; their calls can hide each other's "
                        "from the counts",
                        modules->process->pid);
    if (trace->picked_up &&
        (options->pool_hooks.count || options->memory_limit || (options->follow_forks && !trace->family)))
        progress_notice("the agent that is there keeps its own --hook, --memory-limit and --follow-forks; to "
                        "change them, detach it first");
    if (trace->picked_up && options->depth_given)
        ledger_set_depth(trace->ledger, options->depth);
    if (trace->picked_up && options->sample_given)
        ledger_set_sampling(trace->ledger, options->sample_bytes);
    return trace;
}

struct trace *trace_adopt(const struct trace *elder, uint32_t seat, const struct modules *modules,
                          struct error *err)
{
    const struct region_layout *layout = &elder->region.layout;
    struct trace *trace = xcalloc(1, sizeof *trace);
    *trace = (struct trace){.modules = elder->modules,
                            .namer = elder->namer,
                            .scripts = elder->scripts,
                            .access.memory = {-1},
                            .span = elder->span,
                            .span_layout = elder->span_layout,
                            .may_lock_all = elder->may_lock_all,
                            .region_address = elder->region_address,
                            .clock_base_ns = elder->clock_base_ns,
                            .picked_up = true};
    if (modules)
        remote_access_init(&trace->access, modules, elder->access.ignore_seccomp,
                           err); // it may have ended since
    if (!region_file_open(&trace->region, fcntl(elder->region.fd, F_DUPFD_CLOEXEC, 0),
                          region_offset(layout, seat), layout, err)) {
        trace_destroy(trace);
        return NULL;
    }
    trace->ledger = ledger_create(trace);
    return trace;
}

void trace_destroy(struct trace *trace)
{
    if (!trace)
        return;
    ledger_destroy(trace->ledger);
    region_file_close(&trace->region);
    remote_access_deinit(&trace->access);
    vec_deinit(&trace->allocators);
    free(trace);
}
