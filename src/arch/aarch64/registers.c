#include "arch/registers.h"

#include "arch/aarch64/instructions.h"

#include <asm/perf_regs.h>
#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#define VECTOR_WORDS 64
#define UNWIND_PC 32
#define RESTARTING (-514) // ERESTARTNOHAND

#define STREAMING_SET 0x40b // NT_ARM_SSVE
#define SCALABLE_IN_USE 1

struct scalable_header { // the kernel's user_sve_header
    uint32_t size, max_size;
    uint16_t length, max_length, flags, reserved;
};

static size_t get_set(pid_t tid, int type, void *bytes, size_t size)
{
    struct iovec set = {.iov_base = bytes, .iov_len = size};
    return ptrace(PTRACE_GETREGSET, tid, (long)type, &set) == 0 ? set.iov_len : 0;
}

static bool put_set(pid_t tid, int type, void *bytes, size_t size)
{
    return ptrace(PTRACE_SETREGSET, tid, (long)type, &(struct iovec){.iov_base = bytes, .iov_len = size}) ==
           0;
}

// -1, except in a stop at the entry or exit of a call.
static int call_number(pid_t tid)
{
    int number = -1;
    get_set(tid, NT_ARM_SYSTEM_CALL, &number, sizeof number);
    return number;
}

static bool is_system_call(pid_t tid, uint64_t address)
{
    long pair = ptrace(PTRACE_PEEKTEXT, tid, round_down(address, 8), NULL);
    return (uint32_t)((uint64_t)pair >> address % 8 * 8) == SVC;
}

static bool is_in_use(pid_t tid, int type)
{
    struct scalable_header header;
    return get_set(tid, type, &header, sizeof header) && header.flags & SCALABLE_IN_USE;
}

// These change what we go by, and no stop interrupts them.
static bool must_be_ahead(uint64_t number)
{
    return number == SYS_mmap || number == SYS_munmap || number == SYS_mremap || number == SYS_mprotect ||
           number == SYS_pkey_mprotect || number == SYS_brk || number == SYS_shmat || number == SYS_shmdt ||
           number == SYS_prctl || number == SYS_seccomp;
}

// A thread that has yet to make any other call is taken for a rewound one, which comes to the same.
static void find_call(struct registers *regs, pid_t tid)
{
    regs->first_argument = regs->cpu.regs[0];
    if (call_number(tid) >= 0) {
        regs->call = CALL_RETURNS;
    } else if (is_system_call(tid, regs->cpu.pc) && !must_be_ahead(regs->cpu.regs[X_CALL_NUMBER])) {
        regs->call = CALL_REWOUND_BY_KERNEL;
        regs->cpu.pc += SYSCALL_BYTES;
    } else {
        regs->is_streaming = is_in_use(tid, STREAMING_SET);
        regs->has_scalable_state = regs->is_streaming || is_in_use(tid, NT_ARM_SVE);
        regs->is_past_call = is_system_call(tid, regs->cpu.pc - SYSCALL_BYTES);
    }
}

bool registers_get(struct registers *regs, pid_t tid)
{
    *regs = (struct registers){0};
    size_t size = get_set(tid, NT_PRSTATUS, &regs->cpu, sizeof regs->cpu);
    regs->is_32_bit = size != sizeof regs->cpu;
    if (!regs->is_32_bit) {
        get_set(tid, NT_ARM_TLS, &regs->thread_pointer, sizeof regs->thread_pointer);
        find_call(regs, tid);
    }
    return size;
}

// Without a call's number, the kernel cannot take what we put in x0 for a request to rewind.
bool registers_set(const struct registers *regs, pid_t tid)
{
    struct user_regs_struct cpu = regs->cpu;
    if (regs->call >= CALL_REWOUND_BY_KERNEL) {
        cpu.pc -= SYSCALL_BYTES;
        cpu.regs[0] = regs->first_argument;
    }
    return (call_number(tid) < 0 || put_set(tid, NT_ARM_SYSTEM_CALL, &(int){-1}, sizeof(int))) &&
           put_set(tid, NT_PRSTATUS, &cpu, sizeof cpu);
}

struct registers registers_from_core(const void *general)
{
    struct registers regs = {0};
    memcpy(&regs.cpu, general, sizeof regs.cpu);
    return regs;
}

void registers_add_note(struct registers *regs, uint32_t note_type, uint64_t first_word)
{
    if (note_type == NT_ARM_TLS)
        regs->thread_pointer = first_word;
    if (note_type == NT_ARM_PAC_MASK)
        regs->signature_mask = first_word;
}

bool registers_are_vectors(uint32_t note_type)
{
    return note_type == NT_PRFPREG || note_type == NT_ARM_SVE; // with SVE, gcore writes only the latter
}

void registers_list_saved_vectors(const uint64_t *saved, size_t size, word_vector *words)
{
    for (size_t i = 0; i < size / sizeof *saved; i++)
        if (saved[i])
            vec_push(words, saved[i]);
}

void registers_list_vectors(pid_t tid, word_vector *words)
{
    uint64_t saved[VECTOR_WORDS];
    registers_list_saved_vectors(saved, get_set(tid, NT_PRFPREG, saved, sizeof saved), words);
}

struct registers registers_at(uint64_t pc, uint64_t sp)
{
    return (struct registers){.cpu = {.pc = pc, .sp = sp}};
}

uint64_t registers_sample_mask(void)
{
    return 15ULL << PERF_REG_ARM64_X29;
}

struct registers registers_from_sample(const uint64_t *words)
{
    return (struct registers){
        .cpu = {.regs = {[X_FRAME] = words[0], [X_LINK] = words[1]}, .sp = words[2], .pc = words[3]}};
}

uint64_t registers_pc(const struct registers *regs)
{
    return regs->cpu.pc;
}

uint64_t registers_sp(const struct registers *regs)
{
    return regs->cpu.sp;
}

uint64_t registers_thread_pointer(const struct registers *regs)
{
    return regs->thread_pointer;
}

uint64_t registers_return_address(const struct registers *regs, uint64_t saved)
{
    return regs->signature_mask ? saved & ~regs->signature_mask : cpu_return_address(saved);
}

uint64_t registers_goroutine(const struct registers *regs)
{
    return regs->cpu.regs[X_GOROUTINE];
}

// Where it lands need not be a landing pad.
void registers_set_pc(struct registers *regs, uint64_t pc)
{
    regs->cpu.pc = pc;
    regs->cpu.pstate &= ~(uint64_t)BRANCH_TYPE_BITS;
}

bool registers_by_number(const struct registers *regs, int number, uint64_t *value)
{
    if ((unsigned)number > UNWIND_PC)
        return false;
    *value = number == UNWIND_PC ? regs->cpu.pc : number == X_STACK ? regs->cpu.sp : regs->cpu.regs[number];
    return true;
}

void registers_list(const struct registers *regs, word_vector *words)
{
    for (int number = 0; number <= UNWIND_PC; number++)
        registers_by_number(regs, number, vec_push(words, 0));
    vec_push(words, regs->thread_pointer);
    vec_push(words, regs->first_argument);
}

bool registers_are_native(const struct registers *regs)
{
    return !regs->is_32_bit;
}

bool registers_survive_syscall(const struct registers *regs)
{
    return !regs->has_scalable_state;
}

void *registers_save_fragile(const struct registers *regs, pid_t tid)
{
    struct scalable_header header;
    if (!regs->has_scalable_state || !get_set(tid, NT_ARM_SVE, &header, sizeof header))
        return NULL;
    void *saved = xcalloc(1, header.size);
    get_set(tid, NT_ARM_SVE, saved, header.size);
    return saved;
}

void registers_restore_fragile(pid_t tid, void *saved)
{
    if (saved)
        put_set(tid, NT_ARM_SVE, saved, ((struct scalable_header *)saved)->size);
}

bool registers_follow_syscall(const struct registers *regs)
{
    return regs->call == CALL_RETURNS || (regs->call == IN_NO_CALL && regs->is_past_call);
}

// The kernel keeps it, but gives it out only in a stop at the entry of a call. It tells the kind of a stop by
// the siginfo, which a tracer may set.
bool registers_last_argument(pid_t tid, uint64_t *argument)
{
    siginfo_t own, entry = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    struct __ptrace_syscall_info call = {0};
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &own) != 0 || ptrace(PTRACE_SETSIGINFO, tid, NULL, &entry) != 0)
        return false;
    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call);
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &own);
    *argument = call.seccomp.args[0];
    return call.op == PTRACE_SYSCALL_INFO_SECCOMP;
}

void registers_recall_syscall(struct registers *regs, uint64_t first_argument)
{
    regs->call = CALL_RETURNS;
    regs->first_argument = first_argument;
    regs->has_scalable_state = regs->is_streaming = false;
}

bool registers_in_syscall(const struct registers *regs)
{
    return regs->call != IN_NO_CALL;
}

struct syscall registers_syscall(const struct registers *regs)
{
    const unsigned long long *x = regs->cpu.regs;
    return (struct syscall){.name = "",
                            .number = regs->call == IN_NO_CALL ? -1 : (long)x[X_CALL_NUMBER],
                            .args = {regs->first_argument, x[1], x[2], x[3], x[4], x[5]}};
}

int64_t registers_result(const struct registers *regs)
{
    return regs->call >= CALL_REWOUND_BY_KERNEL ? RESTARTING : (int64_t)regs->cpu.regs[0];
}

void registers_load_syscall(struct registers *regs, uint64_t pc, const struct syscall *call)
{
    registers_set_pc(regs, pc);
    memcpy(regs->cpu.regs, call->args, sizeof call->args);
    regs->cpu.regs[X_CALL_NUMBER] = (uint64_t)call->number;
    regs->first_argument = call->args[0];
    regs->call = CALL_RETURNS;
}

void registers_leave_syscall(struct registers *regs)
{
    regs->call = IN_NO_CALL;
}
