// Whether, and where, a thread can safely finish a transfer in our stub.
#pragma once

#include "proc/maps.h"
#include "proc/memory.h"

#include <sys/user.h>

// Looked up once in a stop, when the first thread needs it. All zeros before that.
struct resume_room {
    bool known;
    uint64_t stub; // its place in the padding, or 0
    uint64_t libc_start, libc_end;
    bool cancels_threads;
    struct maps maps;
};

void resume_room_look_up(struct resume_room *room, const struct process *process);
void resume_room_deinit(struct resume_room *room);
// Whether the thread whose call has these registers can go to the stub, with a frame down to `frame`.
bool resume_room_allows(const struct resume_room *room, const struct memory *memory,
                        const struct user_regs_struct *regs, uint64_t frame);
