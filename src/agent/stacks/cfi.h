// Reduces a module's .eh_frame to the one rule that finds the caller of an instruction.
// It depends on nothing else in the agent, and reads nothing outside [start, end).
#pragma once

#include "agent/stacks/cfi_tables.h"

// How to find the canonical frame address: the caller's stack pointer.
enum cfa_kind {
    CFA_UNKNOWN, // the outermost frame, or one that we cannot follow
    CFA_SP,      // sp + cfa_offset
    CFA_BP,      // bp, the frame pointer, + cfa_offset
    CFA_AT_BP,   // the word at bp + cfa_offset, in a function that realigns its stack; bp is saved at bp
    CFA_SIGNAL,  // a signal's frame lies at sp
    CFA_CHAIN,   // as CFA_BP, but by convention and not by a table; the caller may be on another stack
    CFA_GO_CALL, // see arch/go_stacks.h
};

#define BP_KEPT 0 // the caller's bp is still in the register
#define BP_LOST 1

struct cfi_rule {
    enum cfa_kind kind;
    int32_t cfa_offset;
    int32_t bp_offset; // where the caller's bp is, from the frame address; or BP_KEPT or BP_LOST
    int32_t
        return_offset; // the same for the return address: -8 where a call pushes it; 0 in the link register
};

struct cfi_rule cfi_rule_at(const struct cfi_tables *tables, uint64_t ip);
