// With CPU_REWINDS_BEFORE_STOP, a thread that is stopped on its way out of a system call shows no sign of the
// call, and the result has replaced the first argument. This finds both again. For tracer jobs.
//
// The kernel still has the first argument of the thread's last call. But a thread that returns from a
// signal handler is at the same place, and its last call was rt_sigreturn. The handler's frame tells the two
// apart.
#pragma once

#include "inject/blocked.h"
#include "inject/stopped.h"

// `asleep` is the call that the thread slept in just before the stop. If its registers show the end of that
// same call, the first argument is put back.
void hidden_call_recall(struct stopped_thread *thread, const struct blocked_call *asleep);
// The same for any call. True only if the stop has ended it early, and its first argument is then right. It
// may borrow the thread.
bool hidden_call_find(struct stop *stop, struct stopped_thread *thread);
// False if hidden_call_find() would have to give up, as under a seccomp filter that we cannot read. It stops
// nothing.
bool hidden_call_can_be_checked(const struct process *process);
