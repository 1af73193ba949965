#pragma once

#include "allocators/heap.h"

// Needs no symbol: the reader looks for the main arena among the variables of the heap's module.
extern const struct heap_reader glibc_reader;
