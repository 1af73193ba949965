// The agent, prepared for one process before any of its threads is stopped.
#pragma once

#include "trace/allocator.h"

#define CODE_SUFFIX "-code"
#define REGION_SUFFIX "-region"

// A jump reaches 2 GiB, so functions far from the agent's span get trampolines on an island near them.
#define ISLAND_BYTES (SPAN_CONFIG - SPAN_TRAMPOLINES)

struct image {
    uint64_t span;
    VEC(uint64_t) islands;
    // The contents of the code memfd: the span up to SPAN_CONFIG, and then each island.
    uint8_t *file;
    struct manifest *manifest; // at the start of `file`
    struct hook hooks[AGENT_HOOKS];
};

bool image_build(struct image *image, const struct modules *modules, const entry_list *entries,
                 uint64_t span_bytes, struct error *err);
// Puts in what a plugin has planned, and gives the settings that lead to it.
struct agent_script image_add_reader(struct image *image, const struct modules *modules,
                                     const struct script_plan *plan);
void image_deinit(struct image *image);
// Whether the agent at `span` has our code: another build may have left it there.
bool image_is_this_builds(const struct memory *memory, uint64_t span);

static inline uint64_t image_file_bytes(const struct image *image)
{
    return SPAN_CONFIG + image->islands.count * ISLAND_BYTES;
}

// The address of a member of the agent's config or state.
#define CONFIG_AT(span, member) ((span) + SPAN_CONFIG + offsetof(struct agent_config, member))
#define STATE_AT(span, member) ((span) + SPAN_STATE + offsetof(struct agent_state, member))
