// Transfers that a stop cuts short. To the kernel a stop is a pending signal, so a call that has moved part
// of its data returns that count, and many programs never expect it. This works out what is left to do.
#pragma once

#include "inject/seccomp.h"
#include "memory/memory.h"

#include <sys/socket.h>
#include <sys/uio.h>

struct transfer_step {
    uint64_t number, args[6];
    uint64_t full_count; // with this result the next step follows; 0 in the last
};

// The same system call again, with other arguments: a seccomp filter is likeliest to allow that.
struct transfer_rest {
    // A call that has moved nothing takes a connection's error, which the original would have left for the
    // next call. So a result up to this one is returned in place of the count.
    int64_t highest_error;
    struct transfer_step steps[2];
    // What the steps of a call with several buffers point to.
    struct iovec buffer;
    struct msghdr messages[2];
};

// A system call that has just returned `done` in a stopped thread, or one that is still blocked.
struct transfer {
    const struct process *process;
    const struct memory *memory;
    pid_t tid;
    struct syscall call;
    uint64_t done;
    bool blocked;         // the kernel does not tell how much it has done, so the worst is assumed
    const char *obstacle; // set if a second call cannot do what this one has left: "it uses MSG_ZEROCOPY"
};

// Whether a stop can cut this call short.
bool transfer_can_be_cut(long number);
// How much of a `struct transfer_rest` this call needs.
size_t transfer_rest_bytes(long number);
// False if the call did all that it would have done without the stop. `address` is where `rest` will lie.
bool transfer_find_rest(struct transfer *transfer, uint64_t address, struct transfer_rest *rest);
