#pragma once

#include "allocators/allocator.h"

extern const struct allocator_type glibc_type;
