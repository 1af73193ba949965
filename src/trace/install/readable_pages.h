// The first contents of the agent's table of readable pages (agent/stacks/readable.h).
#pragma once

#include "agent/image.h"
#include "memory/module.h"
#include "proc/pagemap.h"

// What can be found out before the process is stopped.
struct readable_draft {
    const struct modules *modules;
    page_runs guards;
    uint32_t group_count; // that need a bitmap, at most
    uint64_t stack_limit_bytes, heap_start;
};

void readable_draft_init(struct readable_draft *draft, const struct modules *modules);
void readable_draft_deinit(struct readable_draft *draft);

// Writes the table into the agent at `image_base`, and fills the settings that go with it. `maps` must have
// been read with every thread stopped outside the functions that change them. `reused` says that there is an
// old table.
bool readable_draft_write(const struct readable_draft *draft, const struct maps *maps,
                          const struct memory *memory, uint64_t image_base, bool reused,
                          struct agent_settings *settings);
