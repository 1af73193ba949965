// meminspect run: it stands in for the command, whose streams, signals and exit status pass through.
#include "cli/batch.h"

#include "compat/mwrap.h"
#include "launch/launch.h"
#include "store/recorder.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_INSPECTOR_FAILED = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

// A terminal signals a whole process group, but tells only the session's leader that it has hung up.
static bool has_reached_command(const struct signalfd_siginfo *info, const struct launch *launch)
{
    return info->ssi_code == SI_KERNEL && !launch->ended && getpgid(launch->pid) == getpgrp() &&
           info->ssi_signo != SIGALRM && !(info->ssi_signo == SIGHUP && getsid(0) == getpid());
}

static void forward_signals(int signals, const struct launch *launch)
{
    struct signalfd_siginfo info;
    while (read(signals, &info, sizeof info) == sizeof info)
        if (info.ssi_signo != SIGCHLD && !has_reached_command(&info, launch))
            launch_signal(launch, (int)info.ssi_signo);
}

static int refuse(const struct error *err, int exec_errno)
{
    console_fail(err);
    return !exec_errno ? EXIT_INSPECTOR_FAILED : exec_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

// Gives our exit status, and the command's wait status if it was started.
static int supervise(struct options *options, struct console_output *output, int *wait_status)
{
    static const int forwarded[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGABRT,
                                    SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGPWR};
    sigset_t mask, before;
    sigemptyset(&mask);
    for (size_t i = 0; i < COUNT_OF(forwarded); i++)
        sigaddset(&mask, forwarded[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&mask, number);
    sigprocmask(SIG_BLOCK, &mask, &before);
    signal(SIGCHLD, SIG_DFL); // ignored, it would take the command's status away
    scoped_close int signals = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);

    struct error err;
    SCOPED(inspection_deinit) struct inspection inspection;
    SCOPED(launch_deinit) struct launch launch = {0};
    if (!inspection_init(&inspection, &options->inspection, &err) ||
        !launch_start(&launch, &inspection, options->args.items + 1, &before, &err))
        return refuse(&err, launch.exec_errno);
    bool until_childless = options->until_exit && options->inspection.trace.follow_forks;
    while (!launch.ended || (until_childless && !launch.childless)) {
        inspection_poll(&inspection, signals, UINT64_MAX);
        forward_signals(signals, &launch);
        launch_update(&launch);
    }
    *wait_status = launch.status;
    console_catch_signals();
    sigprocmask(SIG_SETMASK, &before, NULL);

    const char *defaults[] = {"summary", options->inspection.no_inject ? NULL : "sites", "sites peak", NULL};
    bool ok = batch_run(&inspection, options, defaults, output);
    if (!inspection_leave(&inspection, &err))
        return refuse(&err, 0);
    launch_clean_orphans(&launch);
    return !ok || recorder_has_failed() ? EXIT_INSPECTOR_FAILED
           : inspection.leak_found      ? EXIT_LEAK
                                        : EXIT_DONE;
}

static void die_as(int signal_number)
{
    sigset_t all;
    sigfillset(&all);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); // our core dump must not replace the command's
    prctl(PR_SET_DUMPABLE, 0);
    signal(signal_number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &all, NULL);
    raise(signal_number);
}

static int run(struct options *options)
{
    struct error err;
    struct console_output output = {0};
    if (options->args.count < 2) {
        console_say("run needs a command, as in `meminspect run -- ./server --port 80`");
        return EXIT_INSPECTOR_FAILED;
    }
    options->inspection.trace.pools_optional = true;
    options->inspection.trace.follow_forks |= options->serves; // the command may make itself a daemon
    if (!mwrap_configure(options, &err) || !batch_open(options, stderr, &output, &err))
        return refuse(&err, 0);
    int wait_status = 0, status = supervise(options, &output, &wait_status);
    batch_close(&output);
    if (WIFSIGNALED(wait_status))
        die_as(WTERMSIG(wait_status));
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status) ?: status;
}

static const struct subcommand run_subcommand = {
    .name = "run",
    .arguments = "-- COMMAND...",
    .help = "trace a command from its first allocation",
    .topic = SUBCOMMANDS_INSPECTING,
    .takes_command = true,
    .usage_status = EXIT_INSPECTOR_FAILED,
    .run = run,
};
REGISTER(subcommands, run_subcommand);
