// The fixed addresses that a function's code uses.
#pragma once

#include "base/range.h"

enum reference_kind {
    REFERENCE_WORD,    // it loads the word there into a register
    REFERENCE_ADDRESS, // it takes the address
    REFERENCE_CALL,
    REFERENCE_OTHER,
};

struct reference {
    enum reference_kind kind;
    uint64_t address;
};

typedef VEC(struct reference) reference_list;

// Appends them in the order of `code`, which lies at `place`, up to any byte that is no instruction.
void references_list(const uint8_t *code, struct range place, reference_list *references);
