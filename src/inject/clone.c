#include "inject/clone.h"

#include "base/clock.h"
#include "inject/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS 30000                  // copying or freeing the page tables of a very large process
#define FLAGS (CLONE_FILES | CLONE_PTRACE) // and no exit signal

// Only reaping is planned unless `cloning`.
static bool borrow(struct remote *remote, const struct remote_access *access, struct stop *stop, bool cloning,
                   struct error *err)
{
    struct syscall calls[] = {SYSCALL(wait4, 1, 0, __WCLONE | WNOHANG), SYSCALL(clone, FLAGS)};
    struct syscall_plan plan = {.calls = {.items = calls, .count = cloning ? 2 : 1}};
    return remote_begin(remote, access, stop, &stop->threads.items[0], &plan, err);
}

// The stub's own system call would send the copy home too, as a second instance of the program, if we died.
// This one goes in the room for a string, and only the original goes on to the rest of the stub.
static bool write_code(const struct remote *remote, uint64_t *address)
{
    char code[] = {
        '\x0f', '\x05',   // syscall
        '\x48', '\x91',   // xchg %rax, %rcx: a test would change the flags
        '\xe3', '\x02',   // jrcxz past the jump
        '\xeb', '\x7f',   // jmp to the way home
        '\x31', '\xc0',   // xor %eax, %eax
        '\xb0', SYS_exit, // mov
        '\x0f', '\x05',   // syscall
        0,
    };
    const size_t after_jump = 8;
    if (!remote_string(remote, code, address))
        return false;
    code[after_jump - 1] = (char)(remote->access->stub + STUB_HOME - (*address + after_jump));
    return remote_string(remote, code, address);
}

// The result in the register is a number in the target's namespace; the kernel tells which child we trace.
static bool open_traced_child(const struct process *parent, struct process *child, struct error *err)
{
    scoped_vec pid_list pids = {0};
    process_children(parent, &pids);
    vec_each (pid, &pids) {
        if (!process_open(child, *pid, err))
            continue;
        scoped_free char *status = process_read_file(child, "status");
        if (status_number(status, "TracerPid") == (uint64_t)gettid())
            return true;
        process_close(child);
    }
    return error_set(err, "the copy of pid %d was killed", parent->pid);
}

// If memory runs out, the copy should be the one to go.
static void offer_to_oom_killer(const struct process *process)
{
    scoped_close int score = process_open_file(process, "oom_score_adj", O_WRONLY);
    if (score >= 0)
        dprintf(score, "1000");
}

bool clone_create(struct clone *clone, const struct remote_access *access, struct stop *stop,
                  struct error *err)
{
    scoped_remote struct remote remote = {0};
    uint64_t code = 0;
    if (!borrow(&remote, access, stop, true, err))
        return false;
    if (!write_code(&remote, &code))
        return error_errno(err, "cannot write to the code of pid %d", access->process->pid);
    struct user_regs_struct regs = remote.home;
    regs.rip = code;
    regs.rax = SYS_clone;
    regs.rdi = FLAGS;
    regs.rsi = regs.rdx = regs.r10 = regs.r8 = regs.r9 = 0;
    if (!remote_run(&remote, regs, code + 2, PATIENCE_MS, &clone->inner_pid, err))
        return false;
    if ((int64_t)clone->inner_pid < 0)
        return error_set(err, "pid %d cannot make a copy of itself: %s; scan without a snapshot",
                         access->process->pid, strerror((int)-clone->inner_pid));
    if (!open_traced_child(access->process, &clone->process, err))
        return false;
    offer_to_oom_killer(&clone->process);
    return true;
}

static void end_copy(const struct process *copy)
{
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    int signal = 0;
    enum tracee_event event;
    while ((event = tracer_wait(copy->pid, &signal)) == TRACEE_RUNNING && clock_now_ms() < deadline_ms)
        continue;
    // While we trace it, the number cannot go to another process.
    if (event != TRACEE_GONE)
        kill(copy->pid, SIGKILL);
    siginfo_t info = {0};
    while (waitid(P_PID, (id_t)copy->pid, &info, WEXITED | __WALL | __WNOTHREAD) != 0 && errno == EINTR &&
           clock_now_ms() < deadline_ms)
        continue;
}

static bool reap(const struct clone *clone, const struct remote_access *access, pid_t tid, struct error *err)
{
    scoped_stop struct stop stop = {0};
    scoped_remote struct remote remote = {0};
    return stop_one(&stop, access->process, tid, err) && borrow(&remote, access, &stop, false, err) &&
           (remote_syscall(&remote, SYSCALL(wait4, clone->inner_pid, 0, __WCLONE | WNOHANG), NULL, err) ||
            errno == ECHILD);
}

bool clone_destroy(struct clone *clone, const struct remote_access *access, struct error *err)
{
    end_copy(&clone->process);
    process_close(&clone->process);
    stop_await_transfers(access->process);
    scoped_vec pid_list tids = {0};
    process_threads(access->process, &tids);
    vec_each (tid, &tids)
        if (reap(clone, access, *tid, err))
            return true;
    return memory_is_gone(&access->memory) || (!tids.count && process_has_ended(access->process));
}
