// What the agent must be told about a process: its modules, their wrappers, and its clock.
#pragma once

#include "trace/allocator.h"

#include <regex.h>

// A new config, complete but for the hooks and the region.
struct agent_config *config_create(struct modules *modules, const allocator_list *allocators,
                                   const regex_t *skip);
// Writes the parts that are in use.
bool config_write(const struct agent_config *config, const struct memory *memory, uint64_t span);

// Tells a running agent the wrappers of a library that was loaded after it, in its module `index`.
void config_add_wrappers(const struct memory *memory, uint64_t span, uint32_t index, struct module *module,
                         const regex_t *skip);

// The agent's time now, by a clock that started at `base_ns`.
uint32_t config_ticks(uint64_t base_ns);
