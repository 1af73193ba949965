// Reads the heap of mimalloc 2 or 3 from outside.
#pragma once

#include "allocators/heap.h"

extern const struct heap_reader mimalloc_reader;
