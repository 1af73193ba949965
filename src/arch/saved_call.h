// A thread that waits in agent_entry.S has the call that brought it there on its stack. From that it can be
// put back at the function's entry.
#pragma once

#include "arch/registers.h"

// The agent's `struct call`, from outside.
struct saved_call {
    uint64_t frame_pointer, args[6];
    uint64_t rest[16];
    uint64_t hook, return_address;
};

uint64_t saved_call_address(const struct registers *regs);
void saved_call_restart(struct registers *regs, const struct saved_call *call, uint64_t function);
