// The code that finishes a transfer which a stop has cut short, and returns the whole count to its caller.
// It needs no tracer. Its frame lies on the thread's stack, below the red zone, as a signal's would.
#pragma once

#include "inject/transfers/transfer.h"

#include <sys/user.h>

#define RED_ZONE_BYTES 128

struct resume_frame {
    uint64_t args[6], rbx, r12, flags, rip, rsp; // the caller's, in the order in which the stub pops them
    uint64_t finished;                           // RESUME_PENDING, until the stub's last two instructions
    uint64_t number;                             // of the caller's system call
    struct transfer_rest rest;
};

#define RESUME_PENDING 0x656d757365726d6dULL

// `resume_stub_returned` follows its system call. There, r12 is the count so far and rbx the step.
extern const uint8_t resume_stub[], resume_stub_returned[], resume_stub_end[];

// The system call that a thread has just made.
struct syscall syscall_in_registers(const struct user_regs_struct *regs);
void resume_frame_save(struct resume_frame *frame, const struct user_regs_struct *regs);
// Puts the caller's registers back in `regs`.
void resume_frame_restore(const struct resume_frame *frame, struct user_regs_struct *regs);
// Has the thread begin the first step of the frame at `address`, unless a signal handler runs first.
void resume_stub_enter(struct user_regs_struct *regs, uint64_t stub, const struct resume_frame *frame,
                       uint64_t address, uint64_t done);
