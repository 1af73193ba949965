// The agent, prepared for one process before any of its threads is stopped.
#pragma once

#include "allocators/entries.h"
#include "memory/agent_mappings.h"
#include "trace/script_plan.h"
#include "unwind/agent_binary.h"

// A jump reaches 2 GiB, so functions far from the agent's image get trampolines on an island near them.
#define ISLAND_BYTES (IMAGE_CONFIG - IMAGE_TRAMPOLINES)

struct image {
    uint64_t base;
    VEC(uint64_t) islands;
    // The contents of the code memfd: the image up to IMAGE_CONFIG, and then each island.
    uint8_t *file;
    struct manifest *manifest; // at the start of `file`
    struct hook hooks[AGENT_HOOKS];
};

bool image_build(struct image *image, const struct modules *modules, const entry_list *entries,
                 uint64_t image_bytes, struct error *err);
// The installed agent's manifest and hooks, with `entries` added. Their trampolines are on new islands.
bool image_extend(struct image *image, const struct modules *modules, const struct manifest *manifest,
                  const agent_mapping_list *agent_mappings, const entry_list *entries, struct error *err);
// Puts in what a plugin has planned, and gives the settings that lead to it.
struct agent_script image_add_reader(struct image *image, const struct modules *modules,
                                     const struct script_plan *plan);
// The agent's settings for a plan that has a reader.
struct agent_script image_script_settings(uint64_t image_base, const struct modules *modules,
                                          const struct script_plan *plan);
void image_deinit(struct image *image);

static inline uint64_t image_file_bytes(const struct image *image)
{
    return IMAGE_CONFIG + image->islands.count * ISLAND_BYTES;
}

// The address of a member of the agent's config or state.
#define CONFIG_AT(image_base, member) ((image_base) + IMAGE_CONFIG + offsetof(struct agent_config, member))
#define STATE_AT(image_base, member) ((image_base) + IMAGE_STATE + offsetof(struct agent_state, member))
