// The threads that a tracer job holds. See inject/stop.h.
#pragma once

#include "inject/thread.h"
#include "inject/transfers/resume_room.h"

struct stop {
    const struct process *process;
    VEC(struct stopped_thread) threads; // the process's own come first
    VEC(struct process *) sharers;      // other processes that use its memory, and are stopped with it
    struct resume_room room;
    uint64_t began_ns;
    bool was_stopped; // by a signal, before we came
};
