// The names that a JIT compiler writes to /tmp/perf-PID.map, in lines of "START SIZE NAME".
#pragma once

#include "proc/process.h"

struct perf_map;

// The file need not be there yet. `process` must outlast the result.
struct perf_map *perf_map_create(const struct process *process);
// Safe on NULL, like perf_map_name().
void perf_map_destroy(struct perf_map *map);
// The latest name of the code at `address`, which lasts as long as the map; NULL if there is none.
const char *perf_map_name(struct perf_map *map, uint64_t address);
