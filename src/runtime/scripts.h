// A runtime whose script lines can be read from inside the allocator.
#pragma once

#include "trace/script_plan.h"

#include "memory/module.h"

struct script_source {
    // Fills a zero-initialised plan. It only reads, and the interpreter may not have started yet. For a
    // version or build that it does not know it fails, saying which; sites then have native stacks.
    bool (*plan)(struct modules *modules, struct script_plan *plan, struct error *err);
};

// The module that defines `symbol`: the program, or a library whose name starts with `library`. Or NULL.
struct module *scripts_interpreter(struct modules *modules, const char *library, const char *symbol);
// The address of one of its variables, or 0. A program that embeds it may hold the copy that is in use.
uint64_t scripts_variable(struct module *interpreter, const char *name);
