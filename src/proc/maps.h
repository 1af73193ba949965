// /proc/PID/maps.
#pragma once

#include "proc/process.h"

struct mapping {
    uint64_t start, end, offset, inode;
    dev_t device;
    bool readable, writable, executable, shared;
    bool deleted;     // the kernel's " (deleted)", which is not part of `path`
    const char *path; // "" when anonymous. Untrusted; the kernel spells a newline as \012
};

struct maps {
    VEC(struct mapping) list; // by rising address
    char *text;
};

// Parses one line, which it changes and which `mapping->path` points into.
bool mapping_parse(char *line, struct mapping *mapping);

bool maps_read(struct maps *maps, const struct process *process, struct error *err);
void maps_deinit(struct maps *maps);
#define scoped_maps SCOPED(maps_deinit)

// The mapping that holds `address`, or NULL.
const struct mapping *maps_find(const struct maps *maps, uint64_t address);
// The first one with this path, such as "[vdso]", or NULL.
const struct mapping *maps_named(const struct maps *maps, const char *path);
