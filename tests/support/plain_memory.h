// An address space that is made of buffers, for unit tests and fuzzers.
#pragma once

#include "memory/module.h"

struct plain_region {
    uint64_t start, size; // multiples of PAGE_BYTES_MIN
    void *bytes;          // which stay the caller's
    const char *path;     // NULL for anonymous memory
    bool swapped, executable;
};

// By rising address. It has no threads and no files.
struct memory plain_memory_open(const struct plain_region *regions, size_t count);
// The modules of such an address space. It aborts on failure.
void plain_modules_init(struct modules *modules, const struct plain_region *regions, size_t count);
// Adds a module that has no file. Give it symbols with plain_module_define().
struct module *plain_module_add(struct modules *modules, const char *path, struct range range);
void plain_module_define(struct module *module, const char *name, uint64_t address, bool function);
