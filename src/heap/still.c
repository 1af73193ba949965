#include "heap/still.h"

#include "base/clock.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define CODE_MAX (256 * MIB)
#define CODE_MARGIN (8 * KIB) // for malloc's first functions, which are handed the arena
#define LEA_BYTES 7
#define NUDGE_PATIENCE_MS 1000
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

struct extent malloc_code_find(struct space *space, const struct module *module, uint64_t main_arena)
{
    struct extent found = {0};
    vec_each (segment, &module->segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uint64_t start = module->bias + segment->p_vaddr, size = MIN(segment->p_filesz, CODE_MAX);
        scoped_free uint8_t *code = xcalloc(size + LEA_BYTES, 1);
        space_read(space, start, code, size);
        for (uint64_t i = 0; i < size; i++)
            if (lea_target(code + i, start + i) == main_arena)
                found = (struct extent){found.start ?: start + i - CODE_MARGIN, start + i + KIB};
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
static bool is_inside(const struct stopped_thread *thread, struct extent malloc_code)
{
    return in_syscall(thread) ? in_memory_syscall(thread) : extent_holds(malloc_code, thread->regs.rip);
}

// Lets one thread run for a moment while the others stay stopped.
static bool nudge(struct stop *stop, size_t index, struct error *err)
{
    struct stopped_thread *thread = &stop->threads.items[index];
    pid_t tid = thread->tid;
    struct stop one = {.process = stop->process};
    vec_push(&one.threads, *thread);
    stop_release(&one);
    clock_sleep_us(20);
    bool ok = stop_one(&one, stop->process, tid, err);
    *thread = one.threads.count ? one.threads.items[0] : stop->threads.items[--stop->threads.count];
    vec_deinit(&one.threads);
    return ok;
}

static bool holds(const struct stop *stop, pid_t tid)
{
    vec_each (thread, &stop->threads)
        if (thread->tid == tid)
            return true;
    return thread_is_dead(stop->process, tid);
}

static bool check_no_newcomer(const struct stop *stop, struct error *err)
{
    scoped_vec pid_list tids = {0};
    process_threads(stop->process, &tids);
    vec_each (tid, &tids)
        if (!holds(stop, *tid))
            return error_again(err, "the threads of pid %d keep changing", stop->process->pid);
    return true;
}

static bool leave_malloc(struct stop *stop, struct extent malloc_code, struct error *err)
{
    uint64_t deadline_ms = clock_now_ms() + NUDGE_PATIENCE_MS;
    bool nudged = false;
    for (size_t i = 0; i < stop->threads.count; i++) {
        for (; is_inside(&stop->threads.items[i], malloc_code); nudged = true) {
            if (clock_now_ms() > deadline_ms)
                return error_again(err, "thread %d stays inside malloc; if it is stopped, continue it first",
                                   stop->threads.items[i].tid);
            if (!nudge(stop, i, err))
                return false;
        }
    }
    return !nudged || check_no_newcomer(stop, err);
}

static struct still_thread describe(const struct stopped_thread *stopped)
{
    struct still_thread thread = {.tid = stopped->tid,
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

bool still_stop(struct stop *stop, const struct process *process, struct extent malloc_code,
                still_threads *threads, struct error *err)
{
    if (!stop_all(stop, process, err) || !leave_malloc(stop, malloc_code, err))
        return false;
    vec_each (thread, &stop->threads)
        vec_push(threads, describe(thread));
    return true;
}

void still_threads_deinit(still_threads *threads)
{
    vec_each (thread, threads)
        vec_deinit(&thread->registers);
    vec_deinit(threads);
}
