// The code that finishes a transfer which a stop has cut short, and returns the whole count to its caller.
// "Transfer" means a blocking read, write, send or the like. The code needs no tracer. Its frame lies on the
// thread's stack, below the red zone, as a signal's would; or in any other writable memory.
#pragma once

#include "arch/registers.h"
#include "memory/memory.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

struct transfer_step {
    uint64_t number, args[6];
    uint64_t full_count; // with this result the next step follows; 0 in the last
};

struct transfer_rest {
    // A call that has moved nothing takes a connection's error, which the original would have left for the
    // next call. So a result up to this one is returned in place of the count.
    int64_t highest_error;
    struct pollfd awaited; // by the steps that are a ppoll
    struct transfer_step steps[4];
    // What the steps of a call with several buffers point to.
    struct iovec buffer;
    struct msghdr messages[2];
};

struct resume_frame {
    uint64_t state; // the stub changes it once it has read the rest for the last time
    uint64_t args[6], borrowed[3], flags, pc, sp; // the caller's
    uint64_t number;                              // of the caller's system call
    struct transfer_rest rest;
} __attribute__((aligned(CPU_STACK_ALIGN)));

#define RESUME_PENDING 0x656d757365726d6dULL
#define RESUME_FINISHED (RESUME_PENDING & ~0xffULL)

// For the end of its assembly: `.org` cannot move backwards. A counter takes the last word of the room.
#define RESUME_STUB_LIMIT(bytes) ".org resume_stub + " #bytes " - 8\n"
#define RESUME_STUB_WITHIN(bytes) RESUME_STUB_LIMIT(bytes)
#define RESUME_STUB_MUST_FIT RESUME_STUB_WITHIN(RESUME_BYTES)

// `resume_stub_returned` follows its system call.
extern const uint8_t resume_stub[], resume_stub_returned[], resume_stub_end[];

// Whether it can leave the registers as the code after a system call, at `pc`, needs them.
bool resume_stub_can_return(const struct memory *memory, uint64_t pc);
// What a thread at `resume_stub_returned` had moved before its last call.
uint64_t resume_stub_count(const struct registers *regs);
// Where its frame is; 0 if `regs` has only a pc and sp.
uint64_t resume_stub_frame(const struct registers *regs);
void resume_frame_save(struct resume_frame *frame, const struct registers *regs);
// Puts the caller's registers back in `regs`.
void resume_frame_restore(const struct resume_frame *frame, struct registers *regs);
// Has the thread begin the first step of the frame at `address`, unless a signal handler runs first. A frame
// that is `on_stack` is kept from such a handler by the stack pointer.
void resume_stub_enter(struct registers *regs, uint64_t stub, const struct resume_frame *frame,
                       uint64_t address, bool on_stack, uint64_t done);
