// The ELF files in the target. The inspector lists those that it finds; we follow the loader from there.
#pragma once

#include "agent/agent.h"

#define MODULES IMAGE_ARRAY(struct agent_module, modules) // from index 1

// The index of the loaded module that holds `address`, or 0.
uint32_t modules_find(uint64_t address);
bool modules_is_wrapper(const struct agent_module *module, uint64_t address);

// The loader has changed its list. It holds its lock, so there is one caller at a time.
void modules_refresh(void);
// Whether the loader is about to unmap libraries.
bool modules_are_going(void);
// Copies the list into a new region.
void modules_publish(void);
