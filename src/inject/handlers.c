#include "inject/handlers.h"

#include "arch/signal_frames.h"
#include "inject/backtrace.h"

static bool catches_signals(const struct process *process)
{
    scoped_free char *status = process_read_file(process, "status");
    const char *mask = status_field(status, "SigCgt");
    uint64_t internal = 3ULL << 31; // libc's own handlers, for signals 32 and 33, run only on request
    return !mask || (strtoull(mask, NULL, 16) & ~internal);
}

// The scan also finds signal frames that are long dead. A complete backtrace with no handler rules those out.
static bool may_be_in_handler(struct modules *modules, const struct stopped_thread *thread)
{
    struct unwinder *unwinder = unwinder_create(modules);
    struct backtrace trace;
    backtrace_take(unwinder, thread, &trace);
    unwinder_destroy(unwinder);
    return !trace.complete || trace.in_signal_handler;
}

bool handlers_return_to(struct modules *modules, const struct stop *stop, const struct maps *maps,
                        address_test *matters, const void *context)
{
    if (!catches_signals(modules->process))
        return false;
    vec_each (thread, &stop->threads) {
        scoped_vec word_vector interrupted = {0};
        signal_frames_find(&modules->memory, maps, &thread->regs, &interrupted);
        vec_each (address, &interrupted)
            if (matters(context, *address) && may_be_in_handler(modules, thread))
                return true;
    }
    return false;
}
