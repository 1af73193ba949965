#include "inject/remote.h"

#include "arch/x86_64/emit.h"
#include "arch/x86_64/restart.h"
#include "base/clock.h"
#include "base/text.h"
#include "inject/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define PROCESSORS_MAX 8192
#define SECTION_BYTES_MAX 65536
#define SYSCALL_TIMEOUT_MS 5000

// The stub's place holds a mark, a memfd's name, the signal mask, and then code.
enum {
    STUB_NAME = 4,
    STUB_MASK = 24,
    STUB_CODE = 32
};
_Static_assert(STUB_HOME == STUB_CODE + SYSCALL_BYTES, "after the system call");
static const uint8_t stub_mark[STUB_NAME] = {0xcc, 'm', 'i', 0xcc};

// Only the start of a program can switch it on: no function that is running could return afterwards.
static bool has_shadow_stack(const struct process *process)
{
    scoped_free char *status = process_read_file(process, "status");
    const char *features = status_field(status, "x86_Thread_features");
    return features && text_starts(features, "shstk");
}

bool remote_access_init(struct remote_access *access, const struct modules *modules, bool ignore_seccomp,
                        struct error *err)
{
    *access = (struct remote_access){.process = modules->process,
                                     .modules = modules,
                                     .memory = {-1},
                                     .stub = padding_for_stub(modules),
                                     .ignore_seccomp = ignore_seccomp};
    if (!modules->loaded.count)
        return error_set(
            err,
            "pid %d is not a 64-bit x86 program, the only kind that can be traced; the read-only "
            "reports still work",
            modules->process->pid);
    if (has_shadow_stack(modules->process))
        return error_set(
            err,
            "pid %d runs with a shadow stack, which our code would violate; the read-only reports "
            "still work, and GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK starts it without",
            modules->process->pid);
    if (!access->stub)
        return error_set(err, "pid %d has no spare room after its code for our stub", modules->process->pid);
    if (!memory_open(&access->memory, modules->process, O_RDWR, err))
        return false;
    // Checked after the open, so that both handles are of one program.
    return !memory_is_gone(&modules->memory) || process_lost(modules->process, err);
}

void remote_access_deinit(struct remote_access *access)
{
    memory_close(&access->memory);
}

static bool abort_section(const struct memory *memory, uint64_t descriptor, struct stopped_thread *thread)
{
    struct rseq_cs section;
    if (!descriptor || descriptor % _Alignof(struct rseq_cs) ||
        !memory_read(memory, descriptor, &section, sizeof section) || section.version ||
        section.post_commit_offset > SECTION_BYTES_MAX ||
        thread->regs.rip - section.start_ip >= section.post_commit_offset)
        return false;
    thread->regs.rip = section.abort_ip;
    return true;
}

// Before Linux 5.13 the kernel does not say where the thread's area is. It lies near the thread pointer, and
// starts with the number of the thread's processor, twice.
static void search_rseq(const struct memory *memory, struct stopped_thread *thread)
{
    struct rseq areas[PAGE_BYTES / sizeof(struct rseq)];
    uint64_t middle = round_down(thread->regs.fs_base, PAGE_BYTES);
    for (uint64_t page = middle - 2 * PAGE_BYTES; page != middle + 2 * PAGE_BYTES; page += PAGE_BYTES) {
        size_t count = memory_read_some(memory, page, areas, sizeof areas) / sizeof *areas;
        for (size_t i = 0; i < count; i++)
            if (areas[i].cpu_id == areas[i].cpu_id_start && areas[i].cpu_id < PROCESSORS_MAX &&
                abort_section(memory, areas[i].rseq_cs, thread))
                return;
    }
}

// Back in user mode outside its restartable sequence, a thread is no longer aborted by the kernel: do it
// here. A sequence makes no system call.
static void abort_rseq(const struct memory *memory, struct stopped_thread *thread)
{
    struct __ptrace_rseq_configuration known = {0};
    struct rseq area;
    if ((long)thread->regs.orig_rax >= 0)
        return;
    if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof known, &known) <= 0)
        search_rseq(memory, thread);
    else if (known.rseq_abi_pointer && memory_read(memory, known.rseq_abi_pointer, &area, sizeof area))
        abort_section(memory, area.rseq_cs, thread);
}

static bool write_stub(const struct remote *remote, const struct stopped_thread *thread)
{
    uint8_t bytes[STUB_BYTES] = {0};
    memcpy(bytes, stub_mark, sizeof stub_mark);
    memcpy(bytes + STUB_MASK, &remote->signal_mask, sizeof remote->signal_mask);
    struct code code = {
        .bytes = bytes, .size = STUB_CODE, .capacity = sizeof bytes, .address = remote->access->stub};
    EMIT(&code, 0x0f, 0x05); // the call that we ask for; a tracer takes the thread back after it
    EMIT(&code, 0xb8, SYS_rt_sigprocmask, 0, 0, 0, 0xbf, SIG_SETMASK, 0, 0, 0, 0xba, 0, 0, 0,
         0);                             // eax, edi, edx
    EMIT(&code, 0x41, 0xba, 8, 0, 0, 0); // r10d
    emit_load(&code, RSI, remote->access->stub + STUB_MASK);
    EMIT(&code, 0x0f, 0x05);
    const struct user_regs_struct *home = &remote->home;
    const uint64_t values[] = {
        [RAX] = home->rax, [RCX] = home->rcx, [RDX] = home->rdx, [RSI] = home->rsi, [RDI] = home->rdi,
        [R8] = home->r8,   [R9] = home->r9,   [R10] = home->r10, [R11] = home->r11};
    for (enum reg reg = RAX; reg <= R11; reg++)
        if (reg != RBX && reg != RSP && reg != RBP)
            emit_load(&code, reg, values[reg]);
    emit_jump(&code, home->rip);
    return code.size <= code.capacity &&
           thread_write_code(thread, &remote->access->memory, code.address, bytes, sizeof bytes);
}

static bool check_threads(const struct remote_access *access, const struct stop *stop, struct error *err)
{
    if (memory_is_gone(&access->memory))
        return process_lost(access->process, err);
    vec_each (thread, &stop->threads)
        if (thread->regs.rip - access->stub < STUB_BYTES || thread->regs.cs != USER_CS_64)
            return error_again(err,
                               "thread %d is still on its way back from an inspector that was killed; if the "
                               "process is stopped, continue it first",
                               thread->tid);
    return true;
}

bool remote_begin(struct remote *remote, const struct remote_access *access, const struct stop *stop,
                  struct stopped_thread *thread, const struct syscall_plan *plan, struct error *err)
{
    *remote = (struct remote){.access = access};
    if (!thread)
        return error_again(err, "only the kernel's own workers of pid %d are stopped", access->process->pid);
    if (!check_threads(access, stop, err) ||
        !seccomp_load(&remote->seccomp, access->process, thread->tid, access->ignore_seccomp, err) ||
        !seccomp_check(&remote->seccomp, plan, access->stub + STUB_HOME, err))
        return false;
    abort_rseq(&access->memory, thread);
    remote->home = restart_applied(thread->regs);
    if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof remote->signal_mask, &remote->signal_mask) != 0 ||
        !memory_read(&access->memory, access->stub, remote->padding, STUB_BYTES) ||
        !write_stub(remote, thread))
        return error_errno(err, "cannot write to the code of pid %d", access->process->pid);
    if (memcmp(remote->padding, stub_mark, sizeof stub_mark) == 0) // left by an inspector that was killed
        memset(remote->padding, 0, STUB_BYTES);
    remote->thread = thread;
    tracer_step("stub written");
    return true;
}

void remote_end(struct remote *remote)
{
    seccomp_deinit(&remote->seccomp);
    const struct stopped_thread *thread = TAKE(remote->thread);
    if (!thread)
        return;
    // In this order, the stub is there for as long as the thread may need it.
    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof remote->signal_mask, &remote->signal_mask);
    tracer_step("mask restored");
    if (thread_set_registers(thread))
        thread_write_code(thread, &remote->access->memory, remote->access->stub, remote->padding, STUB_BYTES);
    tracer_step("thread restored");
}

// Runs the thread to its next system call stop.
static bool advance(struct remote *remote, pid_t tid, uint64_t deadline_ms, struct user_regs_struct *regs,
                    struct error *err)
{
    enum tracee_event event = TRACEE_STOPPED;
    for (int signal = 0; event != TRACEE_AT_SYSCALL; event = tracer_wait(tid, &signal)) {
        if (event == TRACEE_GONE || (event == TRACEE_RUNNING && clock_now_ms() > deadline_ms)) {
            remote->thread = NULL;
            return event == TRACEE_GONE
                       ? process_lost(remote->access->process, err)
                       : error_set(err,
                                   "thread %d has not finished our call; it will go on by itself when it has",
                                   tid);
        }
        if (event != TRACEE_RUNNING) // only SIGSTOP and faults get past the mask
            ptrace(PTRACE_SYSCALL, tid, NULL, (void *)(long)(event == TRACEE_SIGNALLED ? signal : 0));
    }
    return ptrace(PTRACE_GETREGS, tid, NULL, regs) == 0 || process_lost(remote->access->process, err);
}

bool remote_run(struct remote *remote, struct user_regs_struct regs, uint64_t stop_at, uint64_t timeout_ms,
                uint64_t *result, struct error *err)
{
    if (!remote->thread)
        return error_set(err, "lost hold of pid %d", remote->access->process->pid);
    // Signals stay pending meanwhile, and then interrupt the thread's own call as they would have.
    uint64_t all = UINT64_MAX, deadline_ms = clock_now_ms() + timeout_ms;
    pid_t tid = remote->thread->tid;
    regs.orig_rax = (unsigned long)-1;
    if (ptrace(PTRACE_SETREGS, tid, NULL, &regs) != 0 ||
        ptrace(PTRACE_SETSIGMASK, tid, sizeof all, &all) != 0)
        return process_lost(remote->access->process, err);
    tracer_step("thread sent off");
    do {
        if (!advance(remote, tid, deadline_ms, &regs, err))
            return false;
    } while (regs.rip != stop_at);
    if (!advance(remote, tid, clock_now_ms() + SYSCALL_TIMEOUT_MS, &regs, err))
        return false;
    *result = regs.rax;
    tracer_step("call made");
    return true;
}

bool remote_syscall_at(struct remote *remote, uint64_t code, struct syscall call, uint64_t timeout_ms,
                       uint64_t *result, struct error *err)
{
    struct user_regs_struct regs = remote->home;
    regs.rip = code;
    regs.rax = (uint64_t)call.number;
    regs.rdi = call.args[0];
    regs.rsi = call.args[1];
    regs.rdx = call.args[2];
    regs.r10 = call.args[3];
    regs.r8 = call.args[4];
    regs.r9 = call.args[5];
    return seccomp_check_exact(&remote->seccomp, &call, code + SYSCALL_BYTES, err) &&
           remote_run(remote, regs, code + SYSCALL_BYTES, timeout_ms, result, err);
}

bool remote_syscall(struct remote *remote, struct syscall call, uint64_t *result, struct error *err)
{
    uint64_t value = 0;
    errno = 0;
    if (!remote_syscall_at(remote, remote->access->stub + STUB_CODE, call, SYSCALL_TIMEOUT_MS, &value, err))
        return false;
    if (value > (uint64_t)-4096) {
        errno = (int)-value;
        return error_errno(err, "%s failed in pid %d", call.name, remote->access->process->pid);
    }
    if (result)
        *result = value;
    return true;
}

bool remote_string(const struct remote *remote, const char *text, uint64_t *address)
{
    char name[STUB_MASK - STUB_NAME] = {0};
    snprintf(name, sizeof name, "%s", text);
    *address = remote->access->stub + STUB_NAME;
    return remote->thread &&
           thread_write_code(remote->thread, &remote->access->memory, *address, name, sizeof name);
}
