#pragma once

#include "allocators/allocator.h"

extern const struct allocator_type jemalloc_type;
