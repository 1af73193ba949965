// Transfers that a stop cuts short. To the kernel a stop is a pending signal, so a call that has moved part
// of its data returns that count, and many programs never expect it. This works out what is left to do.
#pragma once

#include "arch/resume_stub.h"
#include "inject/seccomp.h"
#include "memory/memory.h"

// A system call that has just returned `done` in a stopped thread, or one that is still blocked.
struct transfer {
    const struct process *process;
    const struct memory *memory;
    pid_t tid;
    struct syscall call;
    uint64_t done;
    bool blocked;         // the kernel does not tell how much it has done, so the worst is assumed
    bool was_asleep;      // in this call, just before the stop
    bool same_call_only;  // its seccomp filter may forbid any other
    const char *obstacle; // set if a second call cannot do what this one has left: "it uses MSG_ZEROCOPY"
};

// Whether a stop can cut this call short.
bool transfer_can_be_cut(long number);
// How much of a `struct transfer_rest` this call needs.
size_t transfer_rest_bytes(long number);
// False if the call did all that it would have done without the stop. `address` is where `rest` will lie.
bool transfer_find_rest(struct transfer *transfer, uint64_t address, struct transfer_rest *rest);
