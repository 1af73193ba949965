// The code that calls a function on a borrowed thread, and afterwards returns the thread to where it was
// stopped.
#pragma once

#include "arch/registers.h"

// The frame lies at the top of the call's own stack.
struct call_frame {
    uint64_t function, args[6];
    uint64_t errno_location; // __errno_location, or 0
    uint64_t signal_mask;
    uint64_t result;
    uint64_t vector_state; // room for the vector registers: 64-byte aligned, zeroed
    // What the stub restores if no tracer takes the thread back.
    uint64_t home[33];
    uint64_t running;   // set and cleared by the stub, if CPU_CALLS_RETURN_BY_STUB
    uint64_t inner_pid; // of the process that makes the call: a child inherits the frame, but not the thread
};

// Saves `home`, the thread's own registers, in `frame`. Returns the registers that run the stub at `code`
// with its frame at `address`. `way_home` is STUB_HOME in a system call stub for the same registers.
struct registers call_stub_enter(struct call_frame *frame, const struct registers *home, uint64_t code,
                                 uint64_t address, uint64_t way_home);

// `call_stub_done` follows the system call that the stub makes after the function has returned.
extern const uint8_t call_stub[], call_stub_done[], call_stub_end[];
