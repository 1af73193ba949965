// The stack of a stopped thread, as the program knows it. For tracer jobs.
#pragma once

#include "inject/thread.h"
#include "unwind/unwinder.h"

void backtrace_take(struct unwinder *unwinder, const struct stopped_thread *thread, struct backtrace *trace);
