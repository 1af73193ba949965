#pragma once

#include "allocators/heap.h"

extern const struct heap_reader jemalloc_reader;

bool jemalloc_is_in(struct space *space, struct module *module);
