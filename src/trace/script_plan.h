// What a runtime's plugin gives the agent, so that sites have script lines. A zeroed plan asks for nothing.
#pragma once

#include "agent/image.h"
#include "arch/loads.h"

#define SCRIPT_TABLES 2
#define SCRIPT_SKIP_DEPTH 32 // how many script frames --skip can look past, unless --bt is higher

// An interpreter's own allocator, as a table in its memory. Each function takes `context` first.
struct allocator_table {
    uint64_t context, malloc, calloc, realloc, free;
};

struct script_plan {
    const char *reader, *reader_end; // its code (agent/stacks/reader.h)
    uint8_t facts[SCRIPT_FACT_BYTES];
    uint64_t is_running;   // a function that gives 0 once the frames of other threads may be freed; or none
    const char *evaluator; // the native function that runs scripts: their frames go before it
    uint64_t tables[SCRIPT_TABLES];    // allocator tables whose blocks are to be counted
    uint32_t small_bytes, arena_bytes; // they cut blocks up to the first size from mappings of the second
    struct load_path collections;      // to the runtime's count of collections, if its reader reports them
    bool frame_pointers; // code without unwind tables keeps them, so native stacks go on through it
                         // The plugin need not set these two, which are for `struct agent_script`.
    uint64_t interpreter;
    uint32_t least_depth;
    char note[SCRIPT_NOTE_BYTES]; // what the user will not get, and why
};

#define script_plan_set_facts(plan, value)                                             \
    ({                                                                                 \
        _Static_assert(sizeof(value) <= SCRIPT_FACT_BYTES, "raise SCRIPT_FACT_BYTES"); \
        __builtin_memcpy((plan)->facts, &(value), sizeof(value));                      \
    })
