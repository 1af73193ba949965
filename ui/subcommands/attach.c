#include "subcommands/attach.h"

#include "cli/console.h"
#include "cli/frontend.h"

static remote_source *remote;

void attach_offer_remote(remote_source *source)
{
    remote = source;
}

static bool attach_remote(struct inspection *inspection, struct options *options, void *context,
                          struct error *err)
{
    (void)options, (void)context;
    return remote(inspection, err);
}

static bool attach_to(struct inspection *inspection, struct options *options, void *pid, struct error *err)
{
    const struct target *target = inspection_attach(inspection, *(pid_t *)pid, err);
    if (!target)
        return false;
    // The default script is about the agent's figures: without them there is nothing to wait for.
    if (!target->trace && options->batch && !options->script.count && !options->until_exit &&
        !options->inspection.no_inject) {
        *err = target->refusal;
        return false;
    }
    return true;
}

static int run(struct options *options)
{
    struct error err;
    pid_t pid = 0;
    options->batch |= !frontend_is_interactive(options);
    if (remote && options->args.count == 1)
        return frontend_inspect(options, attach_remote, NULL, (const char *[]){"types", NULL});
    if (options->args.count != 2 &&
        !error_usage(&err, "attach takes one pid, as in `meminspect attach 4182`"))
        return console_fail(&err);
    if (!parse_pid(options->args.items[1], &pid, &err))
        return console_fail(&err);
    const char *defaults[] = {options->until_exit ? "wait exit" : "wait 5s", "summary",
                              options->inspection.no_inject ? NULL : "sites", NULL};
    return frontend_inspect(options, attach_to, &pid, defaults);
}

static const struct subcommand attach = {
    .name = "attach",
    .arguments = "PID",
    .help = "inspect a running process",
    .order = 10,
    .run = run,
};
REGISTER(subcommands, attach);
