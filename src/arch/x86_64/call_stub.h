// The code that calls a function on a borrowed thread, and that thread's way home.
#pragma once

#include <stdint.h>
#include <sys/user.h>

// It lies at the top of the call's own stack. The stub finds it in rbx.
struct call_frame {
    uint64_t function, args[6];
    uint64_t errno_location; // __errno_location, or 0
    uint64_t signal_mask;
    uint64_t result;
    uint64_t vector_state; // where to xsave: 64-byte aligned, zeroed
    // What the stub pops if no tracer takes the thread back: the registers, then a frame for iretq.
    uint64_t home[20];
};

void call_frame_set_home(struct call_frame *frame, const struct user_regs_struct *regs);

// `call_stub_done` follows the system call that the stub makes after the function has returned.
extern const uint8_t call_stub[], call_stub_done[], call_stub_end[];
