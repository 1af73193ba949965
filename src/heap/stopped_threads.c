#include "heap/stopped_threads.h"

#include "base/pause.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define CODE_MAX (256 * MIB)
#define CODE_MARGIN (8 * KIB) // for malloc's first functions, which are handed the arena
#define LEA_BYTES 7
#define NUDGE_TIMEOUT_MS 1000
#define VECTOR_STATE_BYTES (16 * KIB)
#define X87_BYTES 160 // at the start of the vector state

// lea disp32(%rip), any register
static uint64_t lea_target(const uint8_t *code, uint64_t address)
{
    int32_t displacement;
    memcpy(&displacement, code + 3, sizeof displacement);
    return (code[0] & 0xfb) == 0x48 && code[1] == 0x8d && (code[2] & 0xc7) == 5
               ? address + LEA_BYTES + (uint64_t)displacement
               : 0;
}

struct range malloc_code_find(struct space *space, const struct module *module, uint64_t main_arena)
{
    struct range found = {0};
    vec_each (segment, &module->segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uint64_t start = module->bias + segment->p_vaddr, size = MIN(segment->p_filesz, CODE_MAX);
        scoped_free uint8_t *code = xcalloc(size + LEA_BYTES, 1);
        space_read(space, start, code, size);
        for (uint64_t i = 0; i < size; i++)
            if (lea_target(code + i, start + i) == main_arena)
                found = (struct range){found.start ?: start + i - CODE_MARGIN, start + i + KIB};
    }
    return found;
}

static bool in_syscall(const struct stopped_thread *thread)
{
    return (long)thread->regs.orig_rax >= 0;
}

// Those that malloc makes.
static bool in_memory_syscall(const struct stopped_thread *thread)
{
    const long calls[] = {SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if ((long)thread->regs.orig_rax == calls[i])
            return true;
    return false;
}

// malloc waits for nothing but its locks, and with those the heap is in order.
static bool is_inside(const void *context, const struct stopped_thread *thread)
{
    const struct range *malloc_code = context;
    return in_syscall(thread) ? in_memory_syscall(thread) : range_holds(*malloc_code, thread->regs.rip);
}

static struct thread_state describe(const struct stopped_thread *stopped)
{
    struct thread_state thread = {.tid = stopped->tid,
                                  .stack_pointer = stopped->regs.rsp,
                                  .thread_pointer = stopped->regs.fs_base,
                                  .allocating = !in_syscall(stopped) || stopped->regs.orig_rax == SYS_futex};
    uint64_t words[VECTOR_STATE_BYTES / WORD];
    memcpy(words, &stopped->regs, sizeof stopped->regs);
    for (size_t i = 0; i < sizeof stopped->regs / WORD; i++)
        vec_push(&thread.registers, words[i]);
    struct iovec state = {.iov_base = words, .iov_len = sizeof words};
    if (ptrace(PTRACE_GETREGSET, thread.tid, NT_X86_XSTATE, &state) != 0 &&
        ptrace(PTRACE_GETREGSET, thread.tid, NT_PRFPREG, &state) != 0)
        state.iov_len = 0;
    for (size_t i = X87_BYTES / WORD; i < state.iov_len / WORD; i++)
        if (words[i])
            vec_push(&thread.registers, words[i]);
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
