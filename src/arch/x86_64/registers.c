#include "arch/registers.h"

#include "arch/x86_64/segments.h"

#include <asm/perf_regs.h>
#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#define X87_BYTES 160 // at the start of the vector state
#define GENERAL_REGISTERS 16

bool registers_get(struct registers *regs, pid_t tid)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, &regs->cpu) == 0;
}

bool registers_set(const struct registers *regs, pid_t tid)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, &regs->cpu) == 0;
}

struct registers registers_from_core(const void *general)
{
    struct registers regs;
    memcpy(&regs.cpu, general, sizeof regs.cpu);
    return regs;
}

void registers_add_note(struct registers *regs, uint32_t note_type, uint64_t first_word)
{
    (void)regs, (void)note_type, (void)first_word;
}

bool registers_are_vectors(uint32_t note_type)
{
    return note_type == NT_X86_XSTATE || note_type == NT_PRFPREG;
}

void registers_list_saved_vectors(const uint64_t *saved, size_t size, word_vector *words)
{
    for (size_t i = X87_BYTES / sizeof *saved; i < size / sizeof *saved; i++)
        if (saved[i])
            vec_push(words, saved[i]);
}

void registers_list_vectors(pid_t tid, word_vector *words)
{
    uint64_t saved[VECTOR_STATE_BYTES / sizeof(uint64_t)];
    struct iovec state = {.iov_base = saved, .iov_len = sizeof saved};
    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &state) == 0 ||
        ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &state) == 0)
        registers_list_saved_vectors(saved, state.iov_len, words);
}

struct registers registers_at(uint64_t pc, uint64_t sp)
{
    return (struct registers){.cpu = {.rip = pc, .rsp = sp}};
}

uint64_t registers_sample_mask(void)
{
    return 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;
}

struct registers registers_from_sample(const uint64_t *words)
{
    return (struct registers){.cpu = {.rbp = words[0], .rsp = words[1], .rip = words[2]}};
}

uint64_t registers_pc(const struct registers *regs)
{
    return regs->cpu.rip;
}

uint64_t registers_sp(const struct registers *regs)
{
    return regs->cpu.rsp;
}

uint64_t registers_thread_pointer(const struct registers *regs)
{
    return regs->cpu.fs_base;
}

uint64_t registers_return_address(const struct registers *regs, uint64_t saved)
{
    (void)regs;
    return saved;
}

uint64_t registers_goroutine(const struct registers *regs)
{
    return regs->cpu.r14;
}

void registers_set_pc(struct registers *regs, uint64_t pc)
{
    regs->cpu.rip = pc;
}

bool registers_by_number(const struct registers *regs, int number, uint64_t *value)
{
    const struct user_regs_struct *cpu = &regs->cpu;
    const uint64_t values[] = {cpu->rax, cpu->rdx, cpu->rcx, cpu->rbx, cpu->rsi, cpu->rdi,
                               cpu->rbp, cpu->rsp, cpu->r8,  cpu->r9,  cpu->r10, cpu->r11,
                               cpu->r12, cpu->r13, cpu->r14, cpu->r15, cpu->rip};
    if ((size_t)number >= COUNT_OF(values))
        return false;
    *value = values[number];
    return true;
}

void registers_list(const struct registers *regs, word_vector *words)
{
    for (int number = 0; number < GENERAL_REGISTERS; number++)
        registers_by_number(regs, number, vec_push(words, 0));
    vec_push(words, regs->cpu.fs_base);
    vec_push(words, regs->cpu.gs_base);
    vec_push(words, regs->cpu.rip);
}

bool registers_are_native(const struct registers *regs)
{
    return regs->cpu.cs == USER_CS_64;
}

bool registers_survive_syscall(const struct registers *regs)
{
    (void)regs;
    return true;
}

void *registers_save_fragile(const struct registers *regs, pid_t tid)
{
    (void)regs, (void)tid;
    return NULL;
}

void registers_restore_fragile(pid_t tid, void *saved)
{
    (void)tid, (void)saved;
}

bool registers_follow_syscall(const struct registers *regs)
{
    (void)regs;
    return false;
}

bool registers_last_argument(pid_t tid, uint64_t *argument)
{
    (void)tid;
    *argument = 0;
    return false;
}

void registers_recall_syscall(struct registers *regs, uint64_t first_argument)
{
    (void)regs, (void)first_argument;
}

bool registers_in_syscall(const struct registers *regs)
{
    return (long)regs->cpu.orig_rax >= 0;
}

struct syscall registers_syscall(const struct registers *regs)
{
    const struct user_regs_struct *cpu = &regs->cpu;
    return (struct syscall){.name = "",
                            .number = (long)cpu->orig_rax,
                            .args = {cpu->rdi, cpu->rsi, cpu->rdx, cpu->r10, cpu->r8, cpu->r9}};
}

int64_t registers_result(const struct registers *regs)
{
    return (int64_t)regs->cpu.rax;
}

void registers_load_syscall(struct registers *regs, uint64_t pc, const struct syscall *call)
{
    struct user_regs_struct *cpu = &regs->cpu;
    cpu->rip = pc;
    cpu->rax = cpu->orig_rax = (uint64_t)call->number;
    cpu->rdi = call->args[0];
    cpu->rsi = call->args[1];
    cpu->rdx = call->args[2];
    cpu->r10 = call->args[3];
    cpu->r8 = call->args[4];
    cpu->r9 = call->args[5];
}

void registers_leave_syscall(struct registers *regs)
{
    regs->cpu.orig_rax = (unsigned long)-1;
}
