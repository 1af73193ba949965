// What of ours is in a process: the work of this inspector, or of one that left or was killed at any step.
#pragma once

#include "agent/image.h"
#include "memory/memory.h"
#include "proc/maps.h"

enum agent_mapping_kind {
    MAPPING_IMAGE,
    MAPPING_ISLAND,
    MAPPING_REGION,
    MAPPING_FAMILY,
    MAPPING_CALL,
};

struct agent_mapping {
    enum agent_mapping_kind kind;
    uint64_t start, end;
    uint64_t offset; // in its memfd
};

typedef VEC(struct agent_mapping) agent_mapping_list;

// Our own memory in the target, by rising address. Every figure about the target leaves it out.
void agent_mappings_find(const struct maps *maps, agent_mapping_list *agent_mappings);
// The mapping of ours that holds `address`, or NULL.
const struct agent_mapping *agent_mappings_at(const agent_mapping_list *agent_mappings, uint64_t address);
const struct agent_mapping *agent_mappings_of_kind(const agent_mapping_list *agent_mappings,
                                                   enum agent_mapping_kind kind);

struct installed_agent {
    struct maps maps;
    agent_mapping_list agent_mappings;
    uint64_t image_base; // 0 if there is none, and the rest is unset
    struct manifest *manifest;
    struct agent_settings settings;
    bool counting;
};

// Fails for an agent of another version. Deinit whatever it returns.
bool installed_agent_read(struct installed_agent *installed, const struct process *process,
                          const struct memory *memory, struct error *err);
void installed_agent_deinit(struct installed_agent *installed);
#define scoped_installed_agent SCOPED(installed_agent_deinit)
