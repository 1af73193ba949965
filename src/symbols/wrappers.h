// Functions that only pass an allocation on, and so are not worth blaming.
#pragma once

#include "symbols/frame.h"

#include <regex.h>

// `skip` is the user's pattern for more of them, or NULL.

// By the linker's name, without demangling unless there is a pattern: quick enough for a whole library.
bool wrapper_symbol(const char *name, const regex_t *skip);
// By the demangled name and the source file, for inlined code too.
bool wrapper_frame(const struct frame *frame, const regex_t *skip);
