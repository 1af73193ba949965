// The agent's unwind data. It stays with us: the target's own unwinders never need it.
#pragma once

#include "memory/memory.h"
#include "proc/maps.h"

#include <elfutils/libdw.h>

struct agent_frames {
    uint64_t image_base; // of the agent that was last seen, if it is this build's; else 0
    char *elf_bytes;
    Elf *elf;
    Dwarf *dwarf;
};

// True if it found an agent in a new place.
bool agent_frames_refresh(struct agent_frames *frames, const struct maps *maps, const struct memory *memory);
// The state at an address in the agent's compiled code, to be freed; NULL for any other.
Dwarf_Frame *agent_frames_at(const struct agent_frames *frames, uint64_t address);
void agent_frames_deinit(struct agent_frames *frames);
