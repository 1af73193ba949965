#include "heap/stopped_threads.h"

#include "allocators/find.h"
#include "base/pause.h"
#include "inject/backtrace.h"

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

struct inside_test {
    const struct malloc_code *code;
    struct unwinder *unwinder;
};

static bool has_frame_in_malloc(const struct inside_test *test, const struct stopped_thread *thread)
{
    struct backtrace trace;
    backtrace_take(test->unwinder, thread, &trace);
    // With no unwind table, a leaf function's return address is still on top of the stack.
    if (trace.count == 1 && !trace.complete &&
        memory_read(&unwinder_modules(test->unwinder)->memory, registers_sp(&thread->regs),
                    &trace.addresses[1], WORD))
        trace.count++;
    for (size_t i = 0; i < trace.count; i++)
        if (any_holds(&test->code->functions, trace.addresses[i] - 1))
            return true;
    return false;
}

// An allocator's idle background thread waits for a condition variable, which uses FUTEX_WAIT_BITSET.
static bool in_lock_syscall(const struct stopped_thread *thread)
{
    struct syscall call = registers_syscall(&thread->regs);
    return call.number == SYS_sched_yield ||
           (call.number == SYS_futex && ((int)call.args[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET);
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
    return test->code->functions.count && has_frame_in_malloc(test, thread);
}

// A coroutine's first frame may be marked as outermost too, but it is neither _start nor libc's clone().
static bool is_on_own_stack(const struct stopped_thread *thread, struct unwinder *unwinder,
                            const struct module *libc)
{
    const struct modules *modules = unwinder_modules(unwinder);
    struct backtrace trace;
    backtrace_take(unwinder, thread, &trace);
    if (!trace.complete || trace.in_signal_handler || !trace.count)
        return false;
    uint64_t outermost = trace.addresses[trace.count - 1];
    return outermost - modules->entry < ENTRY_BYTES || modules_at(modules, outermost) == libc;
}

static struct thread_state describe(const struct stopped_thread *stopped)
{
    struct thread_state thread = {.tid = stopped->tid,
                                  .stack_pointer = registers_sp(&stopped->regs),
                                  .thread_pointer = registers_thread_pointer(&stopped->regs),
                                  .allocating = !registers_in_syscall(&stopped->regs) ||
                                                registers_syscall(&stopped->regs).number == SYS_futex};
    registers_list(&stopped->regs, &thread.registers);
    registers_list_vectors(thread.tid, &thread.registers);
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
    vec_each (thread, &stop->threads)
        if (!thread_is_kernel_worker(thread))
            vec_push(threads, describe(thread))->on_own_stack = is_on_own_stack(thread, unwinder, libc);
}

void thread_states_deinit(thread_states *threads)
{
    vec_each (thread, threads)
        vec_deinit(&thread->registers);
    vec_deinit(threads);
}
