// The constants and single instructions of the processor that we are built for. It needs no libc, so code
// inside a target uses it too.
//
// The headers in this folder say what each processor must provide, and a folder named as `cc -dumpmachine`
// names the processor provides it: x86_64/cpu.h explains the constants, and rules.mk has the compiler's flags
// for the code that runs in a target. Each stub must restore its thread by itself if the inspector dies.
#pragma once

#if defined(__x86_64__)
#include "arch/x86_64/cpu.h"
#elif defined(__aarch64__)
#include "arch/aarch64/cpu.h"
#else
#error "meminspect has no port to this processor; src/arch/cpu.h says what one needs"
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
