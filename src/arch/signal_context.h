// The context that the kernel puts on a stack for a signal handler.
#pragma once

#include "arch/registers.h"

extern const size_t signal_context_bytes; // that tell one
// How far above the stack pointer a handler's return finds the general registers, laid out as in a core file.
// 0 on a processor whose code for that return has unwind data instead.
extern const size_t signal_registers_offset;

// Whether `bytes`, from `address`, look like one. If so, `pc` and `sp` are those that it has interrupted.
bool signal_context_read(const void *bytes, uint64_t address, uint64_t *pc, uint64_t *sp);
// Whether a return through the context in `bytes` gives a thread the pc, sp and result in `regs`.
bool signal_context_restores(const void *bytes, const struct registers *regs);
