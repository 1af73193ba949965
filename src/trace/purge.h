// Asking an allocator to give its free memory back to the kernel.
#pragma once

#include "allocators/allocator.h"

// Sets `*called` to the name of the function that did it.
bool allocator_purge(const struct allocator *allocator, bool ignore_seccomp, const char **called,
                     struct error *err);
