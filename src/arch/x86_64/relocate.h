// Making room for a 5-byte jump at the entry of a function.
#pragma once

#include "agent/image.h"
#include "arch/x86_64/emit.h"
#include "base/error.h"

struct function_code {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;      // of the function, as its symbol says
    size_t available; // of `bytes`: the padding after a short function may be used
};

// Emits the displaced instructions and a jump back, and fills `patch` apart from its `jump`.
// Refuses, with the reason, an entry that cannot be moved safely.
bool relocate_entry(const struct function_code *function, struct code *trampoline, struct patch *patch,
                    struct error *err);

// Emits what a patch jumps to: it passes `hook` to `handler` as agent/image.h describes.
void emit_hook_stub(struct code *code, uint64_t hook, uint64_t handler, bool saving);
