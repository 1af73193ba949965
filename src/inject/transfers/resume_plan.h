// How a transfer would be finished in our stub: the frame, its place, or what prevents
// it.
#pragma once

#include "inject/blocked.h"
#include "inject/transfers/resume_room.h"
#include "inject/transfers/transfer.h"

struct resume_plan {
    struct transfer transfer; // with its `obstacle`, if the stub cannot be used
    struct resume_frame frame;
    uint64_t address, size; // of the frame
    bool on_stack;
};

// Each is false if a stop leaves the call nothing to finish. transfer_can_be_cut() must hold for the call.
bool resume_plan_stopped(struct resume_plan *plan, struct resume_room *room, const struct memory *memory,
                         const struct stopped_thread *thread);
bool resume_plan_blocked(struct resume_plan *plan, struct resume_room *room, const struct memory *memory,
                         const struct process *process, pid_t tid, const struct blocked_call *call);
