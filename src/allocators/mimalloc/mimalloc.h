#pragma once

#include "allocators/allocator.h"

extern const struct allocator_type mimalloc_type;
