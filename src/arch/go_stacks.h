// How Go's asmcgocall calls C. On x86-64 the chain of frame pointers leads through it. On arm64 it does not:
// there the stack holds the goroutine and how deep its stack was, or else 0 and the former stack pointer.
#pragma once

#include "arch/cpu.h"

#define GO_CALL_CODE_BYTES 12  // before the address that C returns to
#define GO_CALL_FRAME_BYTES 16 // of asmcgocall; it begins with the return address
#define GO_STACK_HIGH 8        // in a goroutine

#ifdef __aarch64__
#define GO_CALL_BREAKS_CHAIN 1

CPU_INLINE bool go_calls_c(const uint32_t *code)
{
    bool switches = code[0] == 0xcb020084 && code[1] == 0xf90007e4; // sub x4, x4, x2; str x4, [sp, #8]
    bool stays = code[0] == 0xf90003e4 && code[1] == 0xf90007e2;    // str x4, [sp]; str x2, [sp, #8]
    return (switches || stays) && code[2] == 0xd63f0020;            // blr x1
}
#else
#define GO_CALL_BREAKS_CHAIN 0

CPU_INLINE bool go_calls_c(const uint32_t *code)
{
    (void)code;
    return false;
}
#endif
