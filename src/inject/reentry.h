// Where the kernel rewinds an interrupted call before a tracer sees the thread, it keeps two things to
// itself: what is left of a timeout, and that a signal handler must make the call fail. Letting the thread
// enter its call again restores both. Elsewhere there is no need. For tracer jobs.
#pragma once

#include "inject/thread.h"

// Before a thread is borrowed: updates its registers to a call that goes on with the remaining time. False if
// it had to be given a signal, or has ended; it is then no longer stopped.
bool reentry_keep_timeout(struct stopped_thread *thread);
// Has a thread that would go on by restart_syscall() issue its own call again. False as above.
bool reentry_start_over(struct stopped_thread *thread);
// Just before a thread is let go: if a handler is about to run, takes it into its call first.
void reentry_finish(struct stopped_thread *thread);
