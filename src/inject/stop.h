// Stopping threads so that they do not notice. For tracer jobs.
#pragma once

#include "inject/blocked.h"
#include "inject/remote.h"

// Each fails within two seconds. Call stop_release() even on failure.
bool stop_all(struct stop *stop, const struct process *process, struct error *err);
bool stop_one(struct stop *stop, const struct process *process, pid_t tid, struct error *err);
// stop_one(), for remote_begin(). If an old stub is in the way, all threads are first stopped for a moment.
bool stop_one_to_borrow(struct stop *stop, const struct remote_access *access, pid_t tid, struct error *err);
// Lets the threads go. Gives the nanoseconds since the first was stopped; 0 the second time.
uint64_t stop_release(struct stop *stop);
#define scoped_stop SCOPED(stop_release)

// Fails with ERROR_PAUSE if the process has so many threads that merely stopping them takes too long.
bool stop_check_length(const struct process *process, struct error *err);

typedef bool thread_test(const void *context, const struct stopped_thread *thread);
// Lets each thread that `is_inside` something run for a moment, while the others stay stopped, until none is.
// Fails with ERROR_AGAIN if one stays in `what` for `timeout_ms`.
bool stop_move_out(struct stop *stop, thread_test *is_inside, const void *context, const char *what,
                   uint64_t timeout_ms, struct error *err);

// The thread that is best borrowed for system calls.
struct stopped_thread *stop_volunteer(const struct stop *stop);
// Whether two threads have one thread pointer, as after a raw clone.
bool stop_shares_thread_pointers(const struct stop *stop);
