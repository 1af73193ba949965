// The context that the kernel puts on a stack for a signal handler.
#pragma once

#include "arch/registers.h"

extern const size_t signal_context_bytes; // that tell one

// Whether `bytes`, from `address`, look like one. If so, `pc` and `sp` are those that it has interrupted.
bool signal_context_read(const void *bytes, uint64_t address, uint64_t *pc, uint64_t *sp);
// Whether a return through the context in `bytes` gives a thread the pc, sp and result in `regs`.
bool signal_context_restores(const void *bytes, const struct registers *regs);
