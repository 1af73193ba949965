// Where the unwind data for an address is, and reading it for libunwind.
#pragma once

#include "base/map.h"
#include "memory/space.h"

#include <libunwind.h>

struct unwind_tables {
    struct space space;
    uint64_t agent_base; // 0 unless this build's agent is there
    struct map indexes;  // search tables that we have built for modules with no .eh_frame_hdr
};

// Reads the mappings; call again to refresh them. Zero-initialise `tables` first. True if the agent has
// appeared or moved.
bool unwind_tables_open(struct unwind_tables *tables, struct modules *modules);
void unwind_tables_deinit(struct unwind_tables *tables);

bool unwind_tables_in_agent(const struct unwind_tables *tables, uint64_t address);
// As libunwind's find_proc_info().
int unwind_tables_find(struct unwind_tables *tables, unw_addr_space_t space, uint64_t address,
                       unw_proc_info_t *info, int need_unwind_info, void *argument);
// False unless `address` lies in a module, or in a table that the inspector holds.
bool unwind_tables_read(struct unwind_tables *tables, uint64_t address, uint64_t *word);
