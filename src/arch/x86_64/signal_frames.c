#include "arch/signal_frames.h"

#include "arch/x86_64/segments.h"

#include <sys/ucontext.h>

#define SCAN_BYTES (256 * KIB) // how much stack a handler is taken to use, at most
#define STACKS_MAX 4           // an alternate stack leads on to the interrupted one
#define CONTEXT_BYTES offsetof(ucontext_t, uc_sigmask)

static bool is_signal_frame(const ucontext_t *context, uint64_t address)
{
    uint64_t vector_state = (uint64_t)context->uc_mcontext.fpregs;
    return context->uc_flags < 8 && !context->uc_link &&
           (context->uc_mcontext.gregs[REG_CSGSFS] & 0xffff) == USER_CS_64 && vector_state % 64 == 0 &&
           vector_state - address < KIB;
}

// Gives the stack pointer of an interrupted context that lies elsewhere, or 0.
static uint64_t scan(const struct memory *memory, uint64_t start, uint64_t end, word_vector *interrupted)
{
    scoped_free uint8_t *stack = xreallocarray(NULL, end - start + sizeof(ucontext_t), 1);
    size_t size = memory_read_some(memory, start, stack, end - start);
    uint64_t elsewhere = 0;
    for (size_t at = 0; at + CONTEXT_BYTES <= size; at += 16) {
        const ucontext_t *context = (const ucontext_t *)(stack + at);
        if (!is_signal_frame(context, start + at))
            continue;
        vec_push(interrupted, (uint64_t)context->uc_mcontext.gregs[REG_RIP]);
        uint64_t sp = (uint64_t)context->uc_mcontext.gregs[REG_RSP];
        if (sp < start || sp >= end)
            elsewhere = sp;
    }
    return elsewhere;
}

void signal_frames_find(const struct memory *memory, const struct maps *maps, const struct registers *regs,
                        word_vector *interrupted)
{
    uint64_t sp = regs->cpu.rsp;
    for (unsigned stacks = 0; sp && stacks < STACKS_MAX; stacks++) {
        const struct mapping *mapping = maps_find(maps, sp);
        uint64_t start = round_down(sp, 16),
                 end = MIN(mapping ? mapping->end : UINT64_MAX, start + SCAN_BYTES);
        if (regs->cpu.fs_base > start && regs->cpu.fs_base < end) // libc puts a thread's TLS above its stack
            end = regs->cpu.fs_base;
        sp = end > start ? scan(memory, start, end, interrupted) : 0;
    }
}
