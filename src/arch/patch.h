// Diverting a function by a jump at its entry.
#pragma once

#include "arch/code.h"
#include "arch/cpu.h"
#include "base/error.h"

struct function_code {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;      // of the function, as its symbol says
    size_t available; // of `bytes`: the padding after a short function may be used
};

// Emits the displaced instructions and a jump back, and fills `patch`, whose jump leads to `stub`.
// Refuses, with the reason, an entry that cannot be moved safely.
bool relocate_entry(const struct function_code *function, uint64_t stub, struct code *trampoline,
                    struct patch *patch, struct error *err);
// Emits what a patch jumps to, and gives its address: it passes `hook` to `handler` as agent/image.h
// describes. `function` is NULL where a pointer is patched.
uint64_t emit_hook_stub(struct code *code, const struct function_code *function, uint64_t hook,
                        uint64_t handler, bool saving);
