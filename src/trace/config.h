// What the agent must be told about a process: its modules, their wrappers, and its clock.
#pragma once

#include "allocators/entries.h"
#include "trace/layout.h"

#include <regex.h>

typedef VEC(struct wrapper) wrapper_list;

// Our copy of the agent's config, and of the tables that it leads to.
struct config_draft {
    struct agent_config head;
    VEC(struct agent_module) modules; // from index 1
    wrapper_list wrappers;
};

// A new config, complete but for the hooks, the layouts and the region.
struct config_draft *config_create(struct modules *modules, const allocator_list *allocators,
                                   const regex_t *skip);
void config_destroy(struct config_draft *config);
// Sets the layouts, and leaves out what does not fit them.
void config_set_layouts(struct config_draft *config, const struct region_layout *region,
                        const struct image_layout *image);
bool config_write(const struct config_draft *config, const struct memory *memory, uint64_t image_base);

// Tells a running agent the wrappers of a library that was loaded after it, in its module `index`.
void config_add_wrappers(const struct memory *memory, uint64_t image_base, const struct image_layout *layout,
                         uint32_t index, struct module *module, const regex_t *skip);

// The agent's time now, by a clock that started at `base_ns`.
uint32_t config_ticks(uint64_t base_ns);
