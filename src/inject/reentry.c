#include "inject/reentry.h"

#include "arch/restart.h"
#include "base/clock.h"
#include "base/file.h"
#include "inject/tracer.h"

#include <signal.h>
#include <sys/ptrace.h>

#define TIMEOUT_MS 1000

static enum tracee_event resume(enum __ptrace_request request, pid_t tid, int *signal)
{
    enum tracee_event event =
        ptrace(request, tid, NULL, (void *)(long)*signal) == 0 ? TRACEE_RUNNING : TRACEE_GONE;
    for (uint64_t deadline_ms = clock_now_ms() + TIMEOUT_MS;
         event == TRACEE_RUNNING && clock_now_ms() < deadline_ms;)
        event = tracer_wait(tid, signal);
    return event;
}

// A signal that a tracer passes on while it is blocked goes back into the queue.
static bool enter_call(pid_t tid, bool *was_signalled)
{
    uint64_t mask = 0, all = UINT64_MAX;
    bool blocked = false;
    enum tracee_event event = TRACEE_STOPPED;
    for (int signal = 0;
         event == TRACEE_STOPPED || event == TRACEE_GROUP_STOPPED || event == TRACEE_SIGNALLED;) {
        if (event == TRACEE_SIGNALLED && !blocked)
            blocked = ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) == 0 &&
                      ptrace(PTRACE_SETSIGMASK, tid, sizeof all, &all) == 0;
        signal = event == TRACEE_SIGNALLED ? signal : 0;
        event = resume(PTRACE_SYSCALL, tid, &signal);
    }
    if (blocked)
        ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
    *was_signalled = blocked;
    return event == TRACEE_AT_SYSCALL;
}

static bool interrupt_again(pid_t tid)
{
    int signal = 0;
    if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) != 0)
        return false;
    enum tracee_event event = resume(PTRACE_CONT, tid, &signal);
    if (event == TRACEE_SIGNALLED)
        ptrace(PTRACE_DETACH, tid, NULL, (void *)(long)signal);
    return event == TRACEE_STOPPED || event == TRACEE_GROUP_STOPPED;
}

// From the entry of its call. The call ends at once, unless it is rewound.
static bool stop_again(struct stopped_thread *thread)
{
    struct syscall call = registers_syscall(&thread->regs);
    uint64_t pc = registers_pc(&thread->regs);
    if (!interrupt_again(thread->tid) || !registers_get(&thread->regs, thread->tid))
        return false;
    if (registers_follow_syscall(&thread->regs) && registers_pc(&thread->regs) == pc)
        registers_recall_syscall(&thread->regs, call.args[0]);
    return true;
}

bool reentry_keep_timeout(struct stopped_thread *thread)
{
    return !restart_is_undecided(&thread->regs) ||
           (enter_call(thread->tid, &(bool){0}) && stop_again(thread));
}

// A kernel that has rewound the call puts in restart_syscall() only as the thread goes on. A tracer sees that
// call before seccomp does, and setting the registers then cancels it.
bool reentry_start_over(struct stopped_thread *thread)
{
    restart_unless_handled(&thread->regs);
    if (!CPU_REWINDS_BEFORE_STOP)
        return thread_set_registers(thread);
    return enter_call(thread->tid, &(bool){0}) && thread_set_registers(thread) &&
           interrupt_again(thread->tid);
}

static uint64_t signals_in(const char *status, const char *field)
{
    return strtoull(status_field(status, field) ?: "", NULL, 16);
}

static bool awaits_handler(const struct stopped_thread *thread)
{
    scoped_free char *path = xasprintf("task/%d/status", thread->tid);
    scoped_free char *status = file_read_at(thread->process->dir, path, MIB, NULL);
    return (signals_in(status, "SigPnd") | signals_in(status, "ShdPnd")) & signals_in(status, "SigCgt") &
           ~signals_in(status, "SigBlk");
}

// To be let go at the entry would end some calls by itself, so if another thread has taken the signal, this
// one is rewound once more.
void reentry_finish(struct stopped_thread *thread)
{
    bool was_signalled = false;
    if (restart_needs_entry(&thread->regs) && awaits_handler(thread) &&
        enter_call(thread->tid, &was_signalled) && !was_signalled && stop_again(thread) &&
        restart_instead_of_eintr(&thread->regs))
        thread_set_registers(thread);
}
