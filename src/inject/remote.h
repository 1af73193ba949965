// System calls made by a borrowed thread of the target. For tracer jobs.
//
// The thread runs a stub that lies in the padding after some module's code. If we vanish, the stub goes
// on by itself: it puts back the signal mask and the registers and resumes the program. It uses no stack, so
// even a goroutine's small one is safe.
#pragma once

#include "arch/syscall_stub.h"
#include "inject/padding.h"
#include "inject/seccomp.h"
#include "inject/stopped.h"
#include "memory/module.h"
#include <signal.h>

// What can be prepared before any thread is stopped.
struct remote_access {
    const struct process *process;
    struct modules *modules;
    struct memory memory; // for writing
    uint64_t stub;
    uint64_t program_stub; // for a thread that the first cannot send home; or 0
    bool ignore_seccomp;
};

bool remote_access_init(struct remote_access *access, struct modules *modules, bool ignore_seccomp,
                        struct error *err);
void remote_access_deinit(struct remote_access *access);

// An inspector that was killed, or gave up on a call, leaves its stub behind, and a thread may still need it.
bool remote_has_old_stub(const struct remote_access *access);
// Fails with ERROR_AGAIN if one does. Only the threads of `stop` are looked at, and calls that are running.
bool remote_check_threads(const struct remote_access *access, const struct stop *stop, struct error *err);
// `stop` holds every thread.
bool remote_erase_old_stubs(const struct remote_access *access, const struct stop *stop, struct error *err);

// Stands where the kernel keeps the first argument of a thread's last call, once we have borrowed the thread.
#define REMOTE_LAST_ARGUMENT (0x6d656d69ULL << 32 | SIG_SETMASK)

struct remote {
    const struct remote_access *access;
    struct stopped_thread *thread; // NULL when none is borrowed
    struct registers home;         // the registers with which the thread resumes if we die
    uint64_t stub, signal_mask;
    void *fragile_registers;
    struct seccomp seccomp;
    uint8_t padding[STUB_BYTES];
};

// Borrows `thread`, which belongs to `stop`: one of all threads, or from stop_one_to_borrow(). Nothing is
// changed unless the target's seccomp filter allows every call in `plan`. Call remote_end() even on failure.
bool remote_begin(struct remote *remote, const struct remote_access *access, const struct stop *stop,
                  struct stopped_thread *thread, const struct syscall_plan *plan, struct error *err);
void remote_end(struct remote *remote);
#define scoped_remote SCOPED(remote_end)

// `result` may be NULL. If the call itself fails, errno says how.
bool remote_syscall(struct remote *remote, struct syscall call, uint64_t *result, struct error *err);
// The same by a `syscall` instruction of the caller's at `code`. The result is raw: it may be -errno.
bool remote_syscall_at(struct remote *remote, uint64_t code, struct syscall call, uint64_t timeout_ms,
                       uint64_t *result, struct error *err);

// For calls that run more than a system call: runs the thread with `regs` until it enters a system call
// that ends at `stop_at`, and lets that one finish. If time runs out the thread is no longer borrowed.
bool remote_run(struct remote *remote, struct registers regs, uint64_t stop_at, uint64_t timeout_ms,
                uint64_t *result, struct error *err);

// Puts bytes where the next call can read or run them.
bool remote_scratch(const struct remote *remote, const uint8_t bytes[STUB_SCRATCH_BYTES], uint64_t *address);
// The same for a string, which is cut to fit.
bool remote_string(const struct remote *remote, const char *text, uint64_t *address);
