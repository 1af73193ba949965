#include "launch/launch.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/progress.h"
#include "base/text.h"
#include "proc/own_memory.h"
#include "runtime/runtime.h"
#include "trace/lifecycle/family.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LOOK_MS 500

static int open_program(const char *name)
{
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? file_open_regular(name) : -1;
    scoped_free char *folders = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        scoped_free char *path = xasprintf("%s/%s", *folder ? folder : ".", name);
        int fd = access(path, X_OK) == 0 ? file_open_regular(path) : -1;
        if (fd >= 0)
            return fd;
    }
    return -1;
}

bool launch_finds(const char *name)
{
    scoped_close int fd = open_program(name);
    return fd >= 0;
}

static bool gains_privilege(int fd)
{
    struct stat info;
    return fstat(fd, &info) != 0 || info.st_mode & (S_ISUID | S_ISGID) ||
           fgetxattr(fd, "security.capability", NULL, 0) > 0;
}

// A program with no loader preloads nothing. But one that starts as a tracee gains no privilege.
static bool must_stop_at_entry(const char *name)
{
    scoped_close int fd = open_program(name);
    elf_version(EV_CURRENT);
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
    size_t count = 0;
    bool loaderless = elf && elf_kind(elf) == ELF_K_ELF && elf_getphdrnum(elf, &count) == 0;
    GElf_Phdr segment;
    loaderless &=
        !text_starts(text_basename(name), "ld-") && strcmp(text_basename(name), "ld.so") != 0; // is one
    for (size_t i = 0; i < count; i++)
        loaderless &= !gelf_getphdr(elf, (int)i, &segment) || segment.p_type != PT_INTERP;
    elf_end(elf);
    return loaderless && !gains_privilege(fd);
}

static struct target *current_target(const struct inspection *inspection, pid_t pid)
{
    vec_each (target, &inspection->targets)
        if ((*target)->snapshot.pid == pid && target_is_running(*target))
            return *target;
    return NULL;
}

static void look_at_command(struct launch *launch)
{
    const struct target *target = current_target(launch->inspection, launch->pid);
    struct process_stat stat;
    if (target && process_stat(&target->process, &stat) && target_is_running(target)) {
        launch->seen = stat;
        child_memory_look(&launch->child_memory, &target->process, &stat);
    }
}

// A program that neither connects to the gate nor lasts leaves no sign but the name of its zombie.
static void check_last_name(const struct launch *launch)
{
    struct process_stat stat;
    if (*launch->seen.name && pid_stat(launch->pid, &stat) && strcmp(stat.name, launch->seen.name) != 0)
        progress_notice(
            "the figures are of '%s', but pid %d ended as '%s'; if that is another program, it was "
            "not traced: give it to `run` directly",
            launch->seen.name, launch->pid, stat.name);
}

// Unless children count too, a wrapper script's own figures give way to those of the program that it runs.
static void attach(struct launch *launch, pid_t pid)
{
    struct inspection *inspection = launch->inspection;
    struct error err;
    if (pid == launch->pid)
        launch->silent_looks = 0;
    if (inspection->left || current_target(inspection, pid))
        return;
    struct process_stat stat;
    if (pid == launch->pid && pid_stat(pid, &stat))
        child_memory_end_program(&launch->child_memory, &stat);
    inspection_discover(inspection); // what it was before the exec is listed first
    vec_each (earlier, &inspection->targets)
        if ((*earlier)->snapshot.pid == pid)
            target_sample(*earlier);
    const struct target *target = inspection_attach(inspection, pid, &err);
    if (target && !target->trace && !inspection->options.no_inject && target_is_running(target))
        progress_notice("not traced: %s", error_text(&target->refusal).text);
    while (target && !inspection->options.trace.follow_forks && inspection->targets.count > 1)
        inspection_drop(inspection, inspection->targets.items[0]);
    look_at_command(launch);
}

static void on_exec(void *context)
{
    struct launch *launch = context;
    pid_t pid = 0;
    scoped_close int waiting = exec_gate_accept(&launch->exec_gate, &pid);
    if (waiting >= 0)
        attach(launch, pid);
}

__attribute__((noreturn)) static void become(char *const *argv, const sigset_t *mask, bool stop_at_entry,
                                             int go, int failure)
{
    char byte = 0;
    while (read(go, &byte, 1) < 0 && errno == EINTR)
        continue;
    if (byte) {
        sigprocmask(SIG_SETMASK, mask, NULL);
        own_memory_restore_score();
        if (stop_at_entry)
            prctl(PR_SET_PDEATHSIG, SIGCONT); // should we die while it is stopped for us
        execvp(argv[0], argv);
    }
    int cause = errno;
    _exit(write(failure, &cause, sizeof cause) == sizeof cause ? 127 : 125);
}

// The command is our tracee, at its first instruction. Trades that ptrace stop for a SIGSTOP, then attaches.
static void attach_at_entry(struct launch *launch)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)launch->pid, &info, WEXITED | WSTOPPED | WNOWAIT) != 0 ||
        info.si_code != CLD_TRAPPED)
        return;
    kill(launch->pid, SIGSTOP);
    ptrace(PTRACE_DETACH, launch->pid, NULL, NULL);
    waitid(P_PID, (id_t)launch->pid, &info, WEXITED | WSTOPPED | WNOWAIT);
    attach(launch, launch->pid);
    kill(launch->pid, SIGCONT);
}

static bool spawn(struct launch *launch, char *const *argv, const sigset_t *mask, bool stop_at_entry,
                  struct error *err)
{
    int go[2], failure[2];
    if (pipe2(go, O_CLOEXEC) != 0 || pipe2(failure, O_CLOEXEC) != 0 || (launch->pid = fork()) < 0)
        return error_errno(err, "cannot start a process");
    if (launch->pid == 0) {
        close(go[1]);
        become(argv, mask, stop_at_entry, go[0], failure[1]);
    }
    close(go[0]);
    close(failure[1]);
    if (stop_at_entry) // unlike the SIGTRAP of PTRACE_TRACEME, this stop does no harm if we die
        ptrace(PTRACE_SEIZE, launch->pid, NULL, (void *)PTRACE_O_TRACEEXEC);
    bool admitted = exec_gate_admit(&launch->exec_gate,
                                    launch->inspection->options.trace.follow_forks ? 0 : launch->pid, err) &&
                    write(go[1], "!", 1) == 1;
    close(go[1]);
    scoped_close int report = failure[0];
    int cause = 0;
    if (read(report, &cause, sizeof cause) <= 0)
        return true;
    waitpid(launch->pid, NULL, 0);
    launch->exec_errno = admitted ? cause : 0;
    return admitted ? error_set(err, "cannot run '%s': %s", argv[0], strerror(cause)) : false;
}

bool launch_start(struct launch *launch, struct inspection *inspection, char *const *argv,
                  const sigset_t *mask, struct error *err)
{
    *launch = (struct launch){.inspection = inspection};
    bool stop_at_entry = must_stop_at_entry(argv[0]);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    registry_each (runtime, runtimes)
        if ((*runtime)->prepare_run && !inspection->options.no_inject)
            (*runtime)->prepare_run(argv, &inspection->options.trace);
    if (!exec_gate_open(&launch->exec_gate, err) || !spawn(launch, argv, mask, stop_at_entry, err))
        return false;
    unsetenv("LD_PRELOAD"); // a program that we start for ourselves is not the command's
    inspection_watch(inspection,
                     (struct watch){.fd = launch->exec_gate.listener, .ready = on_exec, .context = launch});
    if (stop_at_entry)
        attach_at_entry(launch);
    return true;
}

// A static program that a script runs, one with LD_PRELOAD taken out of its environment, or one whose stub
// cannot reach us.
static void attach_late(struct launch *launch)
{
    SCOPED(process_close) struct process process = {.dir = -1, .pidfd = -1};
    if (current_target(launch->inspection, launch->pid) || !process_open(&process, launch->pid, ERROR_LOGGED))
        return;
    // The loader takes a moment to map our stub, and for a large program longer to run it.
    scoped_free char *maps = process_read_file(&process, "maps");
    if (++launch->silent_looks >= (maps && strstr(maps, launch->exec_gate.stub_path) ? 6 : 2)) {
        attach(launch, launch->pid);
        progress_notice("pid %d runs a static or sandboxed program, or without LD_PRELOAD; we attached "
                        "now, not at its start",
                        launch->pid);
    }
}

// The target of the last program that the command ran, or NULL.
static struct target *last_program(const struct launch *launch)
{
    struct target *last = NULL;
    vec_each (target, &launch->inspection->targets)
        last = (*target)->snapshot.pid == launch->pid ? *target : last;
    return last;
}

static void reap_command(struct launch *launch)
{
    struct process_stat stat;
    struct rusage usage;
    bool has_stat = pid_stat(launch->pid, &stat);
    check_last_name(launch);
    launch->ended = wait4(launch->pid, &launch->status, 0, &usage) == launch->pid;
    if (launch->ended && has_stat && last_program(launch))
        child_memory_end(&launch->child_memory, last_program(launch), &stat, (uint64_t)usage.ru_maxrss * KIB);
}

void launch_update(struct launch *launch)
{
    siginfo_t info = {0};
    while (!(launch->childless = waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0) && info.si_pid) {
        vec_each (target, &launch->inspection->targets) // while its zombie can still tell how it ended
            if ((*target)->snapshot.pid == info.si_pid)
                target_sample(*target);
        if (info.si_pid == launch->pid && !launch->ended)
            reap_command(launch);
        else
            waitpid(info.si_pid, NULL, 0);
    }
    if (!launch->ended && clock_now_ms() >= launch->next_look_ms) {
        launch->next_look_ms = clock_now_ms() + LOOK_MS;
        look_at_command(launch);
        attach_late(launch);
    }
}

void launch_clean_orphans(const struct launch *launch)
{
    SCOPED(process_close) struct process self = {.dir = -1, .pidfd = -1};
    const struct inspection_options *options = &launch->inspection->options;
    SCOPED(map_deinit) struct map identities = {0};
    vec_each (target, &launch->inspection->targets)
        if ((*target)->trace)
            family_add_identity((*target)->trace, &identities);
    if (!options->keep && !options->no_inject && process_open(&self, getpid(), ERROR_LOGGED))
        family_clean_descendants(&self, &identities, options->trace.ignore_seccomp);
}

// Only we can reap our children, so their PIDs cannot have been reused.
void launch_signal(const struct launch *launch, int signal)
{
    SCOPED(process_close) struct process self = {.dir = -1, .pidfd = -1};
    scoped_vec pid_list children = {0};
    if (!launch->ended)
        vec_push(&children, launch->pid);
    else if (process_open(&self, getpid(), ERROR_LOGGED))
        process_children(&self, &children);
    vec_each (child, &children)
        kill(*child, signal);
}

void launch_deinit(struct launch *launch)
{
    if (launch->inspection) {
        inspection_unwatch(launch->inspection, launch->exec_gate.listener);
        exec_gate_close(&launch->exec_gate);
    }
}
