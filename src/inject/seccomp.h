// Whether a thread's seccomp filter lets it make the system calls that we have in mind.
#pragma once

#include "agent/bpf.h"
#include "arch/registers.h"
#include "proc/process.h"

// Calls with their real flags, and with addresses and descriptors that make them harmless to try in a
// preflight child.
struct syscall_plan {
    VEC(struct syscall) calls;
};

enum seccomp_knowledge {
    SECCOMP_NONE,      // no filter
    SECCOMP_WAIVED,    // one that we cannot check, and that the user told us to ignore
    SECCOMP_READ,      // we have its programs
    SECCOMP_INHERITED, // we run under the same filter, and can try calls in a child
    SECCOMP_ALIKE,     // another container's, which seems to be the same; a child of the target can tell
};

struct seccomp {
    pid_t pid;
    enum seccomp_knowledge knowledge;
    VEC(struct seccomp_program) programs;
    // For SECCOMP_ALIKE, once a thread is borrowed: counts the calls that a child of that thread survives.
    bool (*probe)(void *prober, const struct syscall_plan *plan, size_t *survived, struct error *err);
    void *prober;
};

// From the status files of a thread that has a filter, and of our own. Linux counts filters from 5.9; before
// that, it is true only of a thread that cannot have added one to its container's.
bool seccomp_has_as_many_filters(const char *status, const char *our_status);

// Whether seccomp_load() would find SECCOMP_ALIKE. It stops nothing.
bool seccomp_is_alike(const struct process *process);

// Whether seccomp_load() is likely to succeed without `ignore`. It stops nothing.
bool seccomp_can_be_checked(const struct process *process);

// A quick test of a thread that this tracer job has stopped. Only root ever gets true, and the thread may
// still be in strict mode.
bool seccomp_surely_has_no_filter(pid_t tid);
// The number of filters of a stopped thread; UINT64_MAX in strict mode.
uint64_t seccomp_count_filters(const struct process *process, pid_t tid);

// For a stopped thread. False also if it has a filter that we can neither read nor try.
bool seccomp_allows_restart(const struct process *process, pid_t tid, uint64_t ip);

// For a thread that this tracer job has stopped. Fails if it has a filter that we can neither read nor try in
// a child, unless `ignore`. Call seccomp_deinit() even on failure.
bool seccomp_load(struct seccomp *seccomp, const struct process *process, pid_t tid, bool ignore,
                  struct error *err);
void seccomp_deinit(struct seccomp *seccomp);

// Fails if a call, made from `ip`, would kill the thread, raise SIGSYS or be denied.
bool seccomp_check(const struct seccomp *seccomp, const struct syscall_plan *plan, uint64_t ip,
                   struct error *err);
// The same for one call with its final arguments, where the filter could be read.
bool seccomp_check_exact(const struct seccomp *seccomp, const struct syscall *call, uint64_t ip,
                         struct error *err);
