// The parts of an agent that are in a process: the work of this inspector, or of one that left or was killed
// at any step.
#pragma once

#include "agent/image.h"
#include "memory/agent_mappings.h"
#include "memory/memory.h"

struct installed_agent {
    struct maps maps;
    agent_mapping_list agent_mappings;
    uint64_t image_base; // 0 if there is none, and the rest is unset
    struct manifest *manifest;
    struct agent_settings settings;
    bool counting;
};

// Fails for an agent of another version. Call installed_agent_deinit() even on failure.
bool installed_agent_read(struct installed_agent *installed, const struct process *process,
                          const struct memory *memory, struct error *err);
void installed_agent_deinit(struct installed_agent *installed);
#define scoped_installed_agent SCOPED(installed_agent_deinit)
