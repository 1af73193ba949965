#include "heap/stopped_threads.h"

#include "allocators/find.h"
#include "base/pause.h"
#include "inject/backtrace.h"
#include "inject/transfers/resume_state.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#define NUDGE_TIMEOUT_MS 1000
#define ENTRY_BYTES 256 // of a program's _start

// Those that malloc makes.
static bool in_memory_syscall(const struct stopped_thread *thread)
{
    const long calls[] = {SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (registers_syscall(&thread->regs).number == calls[i])
            return true;
    return false;
}

static bool any_holds(const range_list *ranges, uint64_t address)
{
    vec_each (range, ranges)
        if (range_holds(*range, address))
            return true;
    return false;
}

static bool passes_through(const struct backtrace *trace, const range_list *code)
{
    for (size_t i = 0; i < trace->count; i++)
        if (any_holds(code, trace->addresses[i] - 1))
            return true;
    return false;
}

struct inside_test {
    const struct malloc_code *code;
    struct unwinder *unwinder;
};

static bool has_frame_in_malloc(const struct inside_test *test, const struct stopped_thread *thread)
{
    struct backtrace trace;
    backtrace_take(test->unwinder, thread, &trace);
    const struct modules *modules = unwinder_modules(test->unwinder);
    const struct module *module = modules_at(modules, registers_pc(&thread->regs));
    // arm64's vDSO has no unwind table, and an allocator asks it for the time.
    if (!trace.complete && trace.count == 1 && module && module->start == modules->vdso_base)
        return true;
    // With no unwind table, a leaf function's return address is still where the call put it.
    if (trace.count == 1 && !trace.complete &&
        (CPU_HAS_LINK_REGISTER
             ? registers_by_number(&thread->regs, CPU_RETURN_COLUMN, &trace.addresses[1])
             : memory_read(&modules->memory, registers_sp(&thread->regs), &trace.addresses[1], WORD)))
        trace.count++;
    // The allocator's own calls of brk() and munmap() go through the agent.
    return passes_through(&trace, &test->code->functions) ||
           (trace.in_agent && passes_through(&trace, &test->code->ranges));
}

// An allocator's idle background thread waits for a condition variable, which uses FUTEX_WAIT_BITSET.
static bool in_lock_syscall(const struct stopped_thread *thread)
{
    struct syscall call = registers_syscall(&thread->regs);
    // A wait with a timeout goes on as restart_syscall() after an earlier stop, with the same registers.
    bool may_be_futex = call.number == SYS_futex || call.number == SYS_restart_syscall;
    return call.number == SYS_sched_yield ||
           (may_be_futex && ((int)call.args[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET);
}

static bool is_inside(const void *context, const struct stopped_thread *thread)
{
    const struct inside_test *test = context;
    if (!registers_in_syscall(&thread->regs)) {
        if (any_holds(&test->code->ranges, registers_pc(&thread->regs)))
            return true;
    } else if (!in_lock_syscall(thread)) {
        return in_memory_syscall(thread);
    }
    return (test->code->functions.count ||
            !modules_at(unwinder_modules(test->unwinder), registers_pc(&thread->regs))) &&
           has_frame_in_malloc(test, thread);
}

// A coroutine's first frame may be marked as outermost too, even one of libc's makecontext(). But it is not
// _start, and it calls the program's code, where clone() calls libc's start_thread().
static bool is_on_own_stack(const struct backtrace *trace, const struct modules *modules,
                            const struct module *libc)
{
    if (!trace->complete || trace->in_signal_handler || !trace->count)
        return false;
    uint64_t outermost = trace->addresses[trace->count - 1];
    const struct module *called =
        trace->count > 1 ? modules_at(modules, trace->addresses[trace->count - 2]) : NULL;
    return outermost - modules->entry < ENTRY_BYTES ||
           (modules_at(modules, outermost) == libc && called &&
            (called == libc || called == modules_named(modules, "libpthread")));
}

// All but the vector registers. It fills `trace`.
static struct thread_state describe(const struct stopped_thread *stopped, struct unwinder *unwinder,
                                    const struct module *libc, struct backtrace *trace)
{
    backtrace_take(unwinder, stopped, trace);
    struct thread_state thread = {.tid = stopped->tid,
                                  .regs = stopped->regs,
                                  .stack_pointer = registers_sp(&stopped->regs),
                                  .thread_pointer = registers_thread_pointer(&stopped->regs),
                                  .allocating = !registers_in_syscall(&stopped->regs) ||
                                                registers_syscall(&stopped->regs).number == SYS_futex,
                                  .on_own_stack = is_on_own_stack(trace, unwinder_modules(unwinder), libc)};
    struct registers own = resume_program_registers(&unwinder_modules(unwinder)->memory, stopped);
    registers_list(&own, &thread.registers);
    return thread;
}

bool stop_outside_malloc(struct stop *stop, const struct process *process, const struct malloc_code *code,
                         struct unwinder *unwinder, struct error *err)
{
    return stop_all(stop, process, err) &&
           stop_move_out(stop, is_inside, &(struct inside_test){code, unwinder}, "malloc",
                         MIN(NUDGE_TIMEOUT_MS, pause_limit_ms() / 2), err);
}

void thread_states_read(thread_states *threads, const struct stop *stop, struct unwinder *unwinder)
{
    const struct module *libc = allocators_presume_glibc(unwinder_modules(unwinder)).module;
    struct backtrace trace;
    vec_each (thread, &stop->threads)
        if (!thread_is_kernel_worker(thread))
            registers_list_vectors(thread->tid,
                                   &vec_push(threads, describe(thread, unwinder, libc, &trace))->registers);
}

// malloc may also be further up the stack, below a signal handler or below the abort() that it has called.
pid_t thread_states_of_core(thread_states *threads, const struct core *core, const struct malloc_code *code,
                            struct unwinder *unwinder)
{
    const struct module *libc = allocators_presume_glibc(core->modules).module;
    pid_t in_malloc = 0;
    struct backtrace trace;
    vec_each (saved, &core->threads) {
        struct stopped_thread thread = {.process = &core->process, .tid = saved->tid, .regs = saved->regs};
        if (thread_is_kernel_worker(&thread))
            continue;
        core_list_vectors(core, saved,
                          &vec_push(threads, describe(&thread, unwinder, libc, &trace))->registers);
        bool interrupted = trace.in_signal_handler || (core->signal && saved == core->threads.items);
        if (is_inside(&(struct inside_test){code, unwinder}, &thread) ||
            (interrupted &&
             (passes_through(&trace, &code->ranges) || passes_through(&trace, &code->functions))))
            in_malloc = in_malloc ?: saved->tid;
    }
    return in_malloc;
}

void thread_states_deinit(thread_states *threads)
{
    vec_each (thread, threads)
        vec_deinit(&thread->registers);
    vec_deinit(threads);
}
