#include "heap/stopped_threads.h"

#include "base/pause.h"

#include <sys/syscall.h>

#define NUDGE_TIMEOUT_MS 1000

// Those that malloc makes.
static bool in_memory_syscall(const struct stopped_thread *thread)
{
    const long calls[] = {SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (registers_syscall(&thread->regs).number == calls[i])
            return true;
    return false;
}

// malloc waits for nothing but its locks, and with those the heap is in order.
static bool is_inside(const void *context, const struct stopped_thread *thread)
{
    const struct range *malloc_code = context;
    return registers_in_syscall(&thread->regs) ? in_memory_syscall(thread)
                                               : range_holds(*malloc_code, registers_pc(&thread->regs));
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

bool stop_outside_malloc(struct stop *stop, const struct process *process, struct range malloc_code,
                         thread_states *threads, struct error *err)
{
    if (!stop_all(stop, process, err) || !stop_move_out(stop, is_inside, &malloc_code, "malloc",
                                                        MIN(NUDGE_TIMEOUT_MS, pause_limit_ms() / 2), err))
        return false;
    vec_each (thread, &stop->threads)
        if (!thread_is_kernel_worker(thread))
            vec_push(threads, describe(thread));
    return true;
}

void thread_states_deinit(thread_states *threads)
{
    vec_each (thread, threads)
        vec_deinit(&thread->registers);
    vec_deinit(threads);
}
