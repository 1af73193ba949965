// Where control goes from one instruction.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum flow_kind {
    FLOW_ON,
    FLOW_PADDING,
    FLOW_CALL,
    FLOW_BRANCH, // to its target, or on
    FLOW_JUMP,
    FLOW_END, // a return or a trap
};

struct flow {
    enum flow_kind kind;
    uint64_t next, target; // `target` is 0 if it is computed
    uint64_t pointer;      // the variable that a call takes its target from, or 0
    uint64_t constant;     // an address that it puts in a register, or 0
    uint64_t cleared_bits; // by a mask that is part of it
};

// Decodes the instruction in `code`, which lies at `address`. False if there is none.
bool flow_decode(const uint8_t *code, size_t size, uint64_t address, struct flow *flow);
// If `code`, which has CODE_MATCH_BYTES, seems to put a constant address in a register: that address. Else 0.
// It matches bytes without decoding them.
uint64_t flow_match_constant(const uint8_t *code, uint64_t address);
// If `code`, which has CODE_MATCH_BYTES, is an entry of the PLT: the variable that it jumps through. Else 0.
uint64_t flow_match_plt_entry(const uint8_t *code, uint64_t address);
