// Return addresses from a copy of a thread's registers and the top of its stack. It has its own view of the
// process's modules, so that a thread of ours other than the main one can use it.
#pragma once

#include "base/map.h"
#include "memory/module.h"
#include "unwind/agent_frames.h"

struct stack_sample {
    uint64_t ip, sp, bp;
    const char *bytes; // from `sp` up
    size_t size;
};

struct code_address {
    uint64_t address;            // a return address, or an instruction's own plus 1
    const struct module *module; // the unwinder's, whose identity may be read from any thread; or NULL
};

struct unwinder {
    struct modules modules;
    struct agent_frames agent;
    struct map tables; // module to Dwarf_CFI
    struct map rules;  // address to how its caller is found
    uint64_t refreshed_ms;
};

// Deinit only after success.
bool unwinder_init(struct unwinder *unwinder, const struct process *process, struct error *err);
void unwinder_deinit(struct unwinder *unwinder);

// Gives the number of frames, innermost first, without the agent's. `*cut` says that the stack went on beyond
// the copy or `limit`.
size_t unwinder_walk(struct unwinder *unwinder, const struct stack_sample *sample,
                     struct code_address *frames, size_t limit, bool *cut);
