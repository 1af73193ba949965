// Whether, and where, a thread can safely finish a transfer in our stub.
#pragma once

#include "inject/backtrace.h"

// Looked up once for a stop, when the first thread needs it. Zero-initialised before that.
struct resume_room {
    uint64_t stub; // its place in the padding; 0 if there is none
    bool cancels;  // the program can cancel its threads
    struct module *libc;
    struct modules *modules;
    struct unwinder *unwinder; // only where the cancellation of a thread in the stub would work
    struct maps maps;
    pid_list asleep;   // the threads that were blocked in a transfer before the stop
    pid_list promised; // those that will need a spare frame
};

void resume_room_look_up(struct resume_room *room, const struct process *process);
void resume_room_deinit(struct resume_room *room);

// --allow-short-transfers.
void resume_room_accept_short_counts(void);
bool resume_room_accepts_short_counts(void);

// In the rest, `thread` has the registers of its own call. Of one that is still `blocked` only the program
// counter and the stack pointer are known.

// Why the thread cannot go to the stub, or NULL if it can.
const char *resume_room_obstacle(const struct resume_room *room, const struct stopped_thread *thread,
                                 bool blocked);
// Whether its stack can take a frame down to `frame`.
bool resume_room_on_stack(const struct resume_room *room, const struct stopped_thread *thread, bool blocked,
                          uint64_t frame);
// A place for a frame elsewhere, or 0.
uint64_t resume_room_spare_frame(struct resume_room *room, const struct stopped_thread *thread, bool blocked);
