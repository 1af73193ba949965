// The registers of a stopped thread, and the system call that it is in.
#pragma once

#include "arch/cpu.h"
#include "base/vec.h"

#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/types.h>

// Each processor has its `struct registers`. Only this folder looks inside.
#if defined(__aarch64__)
#include "arch/aarch64/thread_registers.h"
#else
#include "arch/x86_64/thread_registers.h"
#endif

struct syscall {
    const char *name;
    long number;
    uint64_t args[6];
};

#define SYSCALL(call, ...) ((struct syscall){.name = #call, .number = SYS_##call, .args = {__VA_ARGS__}})

#define VECTOR_STATE_BYTES (16 * KIB) // room for any thread's vector registers

typedef VEC(uint64_t) word_vector;

static inline bool syscall_makes_child(long number)
{
#ifdef SYS_vfork
    if (number == SYS_vfork)
        return true;
#endif
    return number == SYS_clone || number == SYS_clone3;
}

// Only the thread's tracer may call these.
bool registers_get(struct registers *regs, pid_t tid);
bool registers_set(const struct registers *regs, pid_t tid);
// Appends each word of its vector registers that is not 0.
void registers_list_vectors(pid_t tid, word_vector *words);

// From a core file: `pr_reg` of NT_PRSTATUS; whether a note of this type holds vector registers; and as
// registers_list_vectors(), from such a note.
struct registers registers_from_core(const void *general);
bool registers_are_vectors(uint32_t note_type);
void registers_list_saved_vectors(const uint64_t *saved, size_t size, word_vector *words);

// Takes what the thread's other notes add to its general registers.
void registers_add_note(struct registers *regs, uint32_t note_type, uint64_t first_word);

// Registers with only a pc and sp, which is all that /proc gives for a blocked thread.
struct registers registers_at(uint64_t pc, uint64_t sp);
// PERF_SAMPLE_REGS_USER: which to ask for, and the registers from as many words as that has bits.
uint64_t registers_sample_mask(void);
struct registers registers_from_sample(const uint64_t *words);

uint64_t registers_pc(const struct registers *regs);
uint64_t registers_sp(const struct registers *regs);
uint64_t registers_thread_pointer(const struct registers *regs);
// From a word that the thread has saved, and may have signed.
uint64_t registers_return_address(const struct registers *regs, uint64_t saved);
// Where Go keeps the running goroutine.
uint64_t registers_goroutine(const struct registers *regs);
void registers_set_pc(struct registers *regs, uint64_t pc);
// Appends the registers in which a program can hold an address.
void registers_list(const struct registers *regs, word_vector *words);
// Reads a register by libunwind's number. False if there is no such register.
bool registers_by_number(const struct registers *regs, int number, uint64_t *value);
// False while the thread runs 32-bit code.
bool registers_are_native(const struct registers *regs);

// False if the thread has registers in use that the kernel clears at any system call.
bool registers_survive_syscall(const struct registers *regs);
// A copy of those, for the caller to free; NULL if it has none.
void *registers_save_fragile(const struct registers *regs, pid_t tid);
void registers_restore_fragile(pid_t tid, void *saved);
// With CPU_REWINDS_BEFORE_STOP; see inject/hidden_call.h. Whether the thread is just past a system call
// instruction, and will not issue it again.
bool registers_follow_syscall(const struct registers *regs);
// The first argument of the last call that the thread has made. False before Linux 5.3.
bool registers_last_argument(pid_t tid, uint64_t *argument);
// Takes the thread to be returning from that call.
void registers_recall_syscall(struct registers *regs, uint64_t first_argument);
bool registers_in_syscall(const struct registers *regs);
// The call's number is negative if the thread is not in a system call.
struct syscall registers_syscall(const struct registers *regs);
int64_t registers_result(const struct registers *regs);
// Sets `regs` to make `call` with the system call instruction at `pc`.
void registers_load_syscall(struct registers *regs, uint64_t pc, const struct syscall *call);
// Keeps the kernel from issuing the interrupted call again when the thread goes on.
void registers_leave_syscall(struct registers *regs);
