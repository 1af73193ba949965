#include "inject/hidden_call.h"

#include "arch/cpu_features.h"
#include "arch/restart.h"
#include "arch/signal_frames.h"
#include "base/log.h"
#include "inject/remote.h"
#include "inject/transfers/resume.h"
#include "proc/kernel.h"
#include <string.h>

static bool is_past_call(const struct stopped_thread *thread)
{
    return !registers_in_syscall(&thread->regs) && registers_follow_syscall(&thread->regs);
}

// A handler could have begun since only with our leave, and we stop a thread before one runs.
void hidden_call_recall(struct stopped_thread *thread, const struct blocked_call *asleep)
{
    struct registers regs = thread->regs;
    uint64_t argument = 0;
    if (!is_past_call(thread) || asleep->address != registers_pc(&regs) ||
        asleep->stack_pointer != registers_sp(&regs))
        return;
    bool is_told = registers_last_argument(thread->tid, &argument); // it may be in the next call by now
    registers_recall_syscall(&regs, is_told ? argument : asleep->syscall.args[0]);
    struct syscall call = registers_syscall(&regs);
    if (is_told || (call.number == asleep->syscall.number &&
                    memcmp(call.args, asleep->syscall.args, sizeof call.args) == 0))
        thread->regs = regs;
}

// Only the thread itself can ask the kernel.
static bool ask_alternate_stack(struct stop *stop, struct stopped_thread *thread,
                                const struct remote_access *access, stack_t *stack)
{
    stack_t before;
    uint64_t place =
        round_down(registers_sp(&thread->regs) - RED_ZONE_BYTES - sizeof *stack, CPU_STACK_ALIGN);
    if (!resume_room_on_stack(&stop->room, thread, false, place))
        place = resume_room_spare_frame(&stop->room, thread, false);
    if (!place || !memory_read(&access->memory, place, &before, sizeof before) || remote_has_old_stub(access))
        return false;
    struct syscall calls[] = {SYSCALL(rt_sigprocmask, SIG_SETMASK, 0, 0, sizeof(uint64_t)),
                              SYSCALL(sigaltstack, 0, place)};
    struct syscall_plan plan = {.calls = {.items = calls, .count = COUNT_OF(calls)}};
    scoped_remote struct remote remote = {0};
    bool ok = remote_begin(&remote, access, stop, thread, &plan, ERROR_LOGGED) &&
              remote_syscall(&remote, calls[1], NULL, ERROR_LOGGED) &&
              memory_read(&access->memory, place, stack, sizeof *stack);
    memory_write(&access->memory, place, &before, sizeof before);
    return ok;
}

// An old frame that looks the same means that the program has had this very result here before.
static bool may_return_from_handler(struct stop *stop, struct stopped_thread *thread)
{
    SCOPED(remote_access_deinit) struct remote_access access = {0};
    struct resume_room *room = &stop->room;
    stack_t stack;
    if (!process_has_signal_handlers(thread->process))
        return false;
    resume_room_look_up(room, thread->process);
    if (room->modules && signal_frames_lead_to(&room->modules->memory, &room->maps,
                                               registers_sp(&thread->regs), &thread->regs))
        return true;
    if (!room->modules || !remote_access_init(&access, room->modules, false, ERROR_LOGGED) ||
        !ask_alternate_stack(stop, thread, &access, &stack)) {
        resume_note_failure(thread->process);
        return true;
    }
    return !(stack.ss_flags & SS_DISABLE) &&
           signal_frames_lead_to(&access.memory, &room->maps, (uint64_t)stack.ss_sp + stack.ss_size,
                                 &thread->regs);
}

bool hidden_call_find(struct stop *stop, struct stopped_thread *thread)
{
    uint64_t argument = REMOTE_LAST_ARGUMENT;
    if (!is_past_call(thread))
        return false;
    bool is_told = registers_last_argument(thread->tid, &argument) && argument != REMOTE_LAST_ARGUMENT;
    registers_recall_syscall(&thread->regs, argument);
    struct registers restarted = thread->regs;
    if (!is_told || stop->was_stopped ||
        (!restart_instead_of_eintr(&restarted) && !resume_is_due(&stop->room, thread)))
        return false;
    bool is_after_handler = may_return_from_handler(stop, thread);
    log_line("thread %d is past system call %ld: %s", thread->tid, registers_syscall(&thread->regs).number,
             is_after_handler ? "a signal may have ended it" : "the stop ended it");
    return !is_after_handler;
}

bool hidden_call_can_be_checked(const struct process *process)
{
    return !CPU_REWINDS_BEFORE_STOP ||
           (kernel_is_at_least("5.3") &&
            (!process_has_signal_handlers(process) ||
             (seccomp_can_be_checked(process) && cpu_allows_injection(process, ERROR_LOGGED))));
}
