// The table of the mappings that are counted. Two threads may unmap parts of one mapping, so all but
// ranges_count() need os_lock().
#pragma once

#include "agent/agent.h"

uint32_t ranges_count(void);
// The one that holds `address`, or NULL.
const struct mapped_range *ranges_at(uint64_t address);
// Counts an allocation at `site`. Nothing in the table may overlap it.
void ranges_add(struct thread_buffer *buffer, uint64_t start, uint64_t size, uint32_t site);
// Counts as freed whatever lies in [start, end).
void ranges_cut_out(struct thread_buffer *buffer, uint64_t start, uint64_t end);
