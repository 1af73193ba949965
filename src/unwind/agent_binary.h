// The agent's code, which is built into this program.
#pragma once

#include "memory/memory.h"

struct agent_binary {
    const char *code;
    size_t size;
};

struct agent_binary agent_binary(void);
// Whether the image at `image_base` has this code, and not another build's.
bool agent_binary_is_in(const struct memory *memory, uint64_t image_base);
