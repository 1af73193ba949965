// See arch/registers.h. The kernel rewinds an interrupted system call before a tracer sees the thread, and
// forgets that there was one. Here that is undone: `cpu` is as it would be after the call.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

enum call_state {
    IN_NO_CALL,
    CALL_RETURNS,
    CALL_REWOUND_BY_KERNEL, // which still makes it fail with EINTR if a handler runs
    CALL_REWOUND_BY_US,
};

struct registers {
    struct user_regs_struct cpu;
    uint64_t thread_pointer;
    uint64_t signature_mask; // from a core, which may be of another machine; else 0
    uint64_t first_argument; // whose register the result takes
    enum call_state call;
    bool is_past_call; // the instruction before its pc makes one
    bool is_32_bit, has_scalable_state;
    bool is_streaming; // in SME's mode, which any system call ends
};
