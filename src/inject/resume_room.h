// Whether, and where, a thread can safely finish a transfer in our stub.
#pragma once

#include "inject/backtrace.h"

// Looked up once in a stop, when the first thread needs it. All zeros before that.
struct resume_room {
    uint64_t stub; // its place in the padding; 0 if there is none, or no thread may use it
    struct module *libc;
    struct modules *modules;
    struct backtracer *backtracer; // only in a program that can cancel threads
    struct maps maps;
};

void resume_room_look_up(struct resume_room *room, const struct process *process);
void resume_room_deinit(struct resume_room *room);
// Whether the thread can go to the stub, with a frame down to `frame`. `regs` are those of its own call.
bool resume_room_allows(const struct resume_room *room, const struct stopped_thread *thread,
                        const struct user_regs_struct *regs, uint64_t frame);
