#include "cli/console.h"
#include "cli/options.h"
#include "runtime/runtime.h"
#include "trace/lifecycle/family.h"
#include "trace/lifecycle/lock.h"

// It does nothing while another inspector is at work, whose changes these are.
static bool clean_runtimes(const struct process *process)
{
    SCOPED(trace_unlock) struct trace_lock lock = {0};
    struct modules modules;
    if (!trace_lock(&lock, process, ERROR_LOGGED) || !modules_init(&modules, process, ERROR_LOGGED))
        return false;
    bool cleaned = false;
    registry_each (runtime, runtimes)
        cleaned |= (*runtime)->clean && (*runtime)->clean(&modules);
    modules_deinit(&modules);
    return cleaned;
}

static int run(struct options *options)
{
    struct error err;
    pid_t pid = 0;
    SCOPED(process_close) struct process process = {.dir = -1, .pidfd = -1};
    if (options->args.count != 2)
        return console_usage("detach takes one pid, as in `meminspect detach 4182`");
    console_catch_signals();
    bool ignore_seccomp = options->inspection.trace.ignore_seccomp;
    enum removal removal = REMOVAL_NOTHING;
    if (!parse_target(options->args.items[1], &pid, &err) || !process_open(&process, pid, &err))
        return console_fail(&err);
    SCOPED(map_deinit) struct map identities = {0};
    family_read_identity(&process, &identities);
    if (!family_clean(&process, ignore_seccomp, &removal, &err))
        return console_fail(&err);
    size_t children = family_clean_descendants(&process, &identities, ignore_seccomp);
    if (removal == REMOVAL_INERT)
        console_say("hooks removed from pid %d, but the agent stays mapped: %s", pid, error_text(&err).text);
    else
        console_say(removal == REMOVAL_NOTHING ? "pid %d holds no agent" : "removed the agent from pid %d",
                    pid);
    if (clean_runtimes(&process))
        console_say("switched the heap profile of pid %d off again", pid);
    if (children)
        console_say("removed the agent from %zu of its descendants", children);
    return EXIT_DONE;
}

static const struct subcommand detach = {
    .name = "detach",
    .arguments = "PID",
    .help = "remove an agent that was left behind",
    .topic = SUBCOMMANDS_UPKEEP,
    .run = run,
};
REGISTER(subcommands, detach);
