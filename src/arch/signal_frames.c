#include "arch/signal_frames.h"

#include "arch/signal_context.h"

#include <sys/auxv.h>
#include <sys/ucontext.h>

#define SCAN_BYTES (256 * KIB) // how much stack a handler is taken to use, at most
#define STACKS_MAX 4           // an alternate stack leads on to the interrupted one

// Gives the stack pointer of an interrupted context that lies elsewhere, or 0.
static uint64_t scan(const struct memory *memory, uint64_t start, uint64_t end, word_vector *interrupted)
{
    scoped_free uint8_t *stack = xreallocarray(NULL, end - start + sizeof(ucontext_t), 1);
    size_t size = memory_read_some(memory, start, stack, end - start);
    uint64_t elsewhere = 0;
    for (uint64_t at = 0, pc, sp; at + signal_context_bytes <= size; at += 16) {
        if (!signal_context_read(stack + at, start + at, &pc, &sp))
            continue;
        vec_push(interrupted, pc);
        if (sp < start || sp >= end)
            elsewhere = sp;
    }
    return elsewhere;
}

void signal_frames_find(const struct memory *memory, const struct maps *maps, const struct registers *regs,
                        word_vector *interrupted)
{
    uint64_t sp = registers_sp(regs), thread_pointer = registers_thread_pointer(regs);
    for (unsigned stacks = 0; sp && stacks < STACKS_MAX; stacks++) {
        const struct mapping *mapping = maps_find(maps, sp);
        uint64_t start = round_down(sp, 16),
                 end = MIN(mapping ? mapping->end : UINT64_MAX, start + SCAN_BYTES);
        if (thread_pointer > start && thread_pointer < end) // libc puts a thread's TLS above its stack
            end = thread_pointer;
        sp = end > start ? scan(memory, start, end, interrupted) : 0;
    }
}

bool signal_frames_lead_to(const struct memory *memory, const struct maps *maps, uint64_t top,
                           const struct registers *regs)
{
    const struct mapping *mapping = maps_find(maps, top - 1);
    if (!mapping)
        return false;
    uint64_t reach = getauxval(AT_MINSIGSTKSZ) + 2 * sizeof(ucontext_t);
    uint64_t start = round_down(top - MIN(reach, top - mapping->start), 16);
    scoped_free uint8_t *stack = xmalloc(top - start + sizeof(ucontext_t));
    size_t size = memory_read_some(memory, start, stack, top - start);
    for (size_t at = 0; at + signal_context_bytes <= size; at += 16)
        if (signal_context_restores(stack + at, regs))
            return true;
    return false;
}
