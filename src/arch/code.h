// Machine code that is being written.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct code {
    uint8_t *bytes;
    size_t size, capacity; // `size` runs on beyond `capacity`, but nothing is written there
    uint64_t address;      // of bytes[0], in the target
};

static inline uint64_t code_here(const struct code *code)
{
    return code->address + code->size;
}
