// The constants and single instructions of the processor that we are built for. It needs no libc, so code
// inside a target uses it too.
//
// The headers in this folder say what each processor must provide, and a folder named as `cc -dumpmachine`
// names the processor provides it. To port:
//
//  1. NAME/cpu.h, with all that x86_64/cpu.h has, and a line for it below. NAME/rules.mk has the compiler's
//     flags for the agent. The read-only reports need no more than this, registers.c and cpu_features.c.
//  2. registers.c and restart.c: a stopped thread, and the system call that the stop interrupted.
//  3. syscall_stub.c, call_stub.c and resume_stub.c: the code that a borrowed thread runs. Each must
//     restore the thread by itself if the inspector dies.
//  4. patch.c and signal_frames.c: diverting a function's entry, and seeing that no handler returns into it.
//  5. agent_entry.S, and the rule for one frame in agent/stacks/cfi.c, which follows a stack pointer, a frame
//     pointer and a return address on the stack.
//  6. loads.c: finding unnamed variables and system calls. footprint.c: comparing two functions' code.
//  7. LOAD and STORE in agent/agent.h, if the processor reorders plain reads and writes.
//  8. The system calls in the seccomp plans: newer processors lack poll, accept, unlink and their like.
#pragma once

#if defined(__x86_64__)
#include "arch/x86_64/cpu.h"
#else
#error "meminspect has no port to this processor; src/arch/cpu.h says how to make one"
#endif

#define ADDRESS_LIMIT (1ULL << ADDRESS_BITS)

// A jump written over a function's entry. If `steps` is 0 it is not a jump, but changes the low bytes of a
// function pointer to those of `trampoline`.
struct patch {
    uint64_t address, trampoline;
    uint8_t original[PATCH_BYTES], jump[PATCH_BYTES];
    // Where each displaced instruction starts in the function, and in the trampoline.
    uint8_t steps, from[PATCH_STEPS], to[PATCH_STEPS];
};
