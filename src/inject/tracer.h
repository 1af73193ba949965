// Every use of ptrace runs as a job on a thread of its own. When that thread ends the kernel lets go of
// whatever it still holds, even a thread that never stopped, which no ptrace request can do. So giving
// up takes the same path as being killed, and between jobs we are not a tracer.
#pragma once

#include "base/error.h"

#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

typedef bool tracer_job(void *context, struct error *err);

bool tracer_run(tracer_job *job, void *context, struct error *err);
// Runs `job` again, with short breaks, for as long as it fails with ERROR_AGAIN and `timeout_ms` lasts.
bool tracer_retry(tracer_job *job, void *context, uint64_t timeout_ms, struct error *err);

// The rest is for jobs.

bool tracer_is_in_job(void);

// A job starts with real-time priority, where we may have that. For seconds on end, it would starve whatever
// shares its CPU, so long work is done without.
void tracer_set_urgent(bool urgent);

// PTRACE_SEIZE. False and errno on failure: EBUSY if the process is stuck in an exec that waits for us.
bool tracer_seize(pid_t tid);

enum tracee_event {
    TRACEE_STOPPED,       // by our interrupt
    TRACEE_GROUP_STOPPED, // by SIGSTOP or the like
    TRACEE_AT_SYSCALL,
    TRACEE_SIGNALLED, // about to take `signal`
    TRACEE_GONE,
    TRACEE_RUNNING, // nothing yet; the wait lasts a few milliseconds
};

// Waits for the tracee's next event, but leaves it with the kernel, so that a signal is still delivered if we
// die holding it.
enum tracee_event tracer_wait(pid_t tid, int *signal);
