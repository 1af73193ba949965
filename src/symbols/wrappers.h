// Functions that only pass an allocation on, and so are not worth blaming.
#pragma once

#include "symbols/frame.h"

#include <regex.h>

// `skip` is the user's pattern for more of them, or NULL.

// By the linker's name, without demangling unless there is a pattern: quick enough for a whole library.
bool wrapper_symbol(const char *name, const regex_t *skip);
// By the demangled name and the source file, for inlined code too. A script's frame is a wrapper only if
// `skip` matches its function or its file.
bool wrapper_frame(const struct frame *frame, const regex_t *skip);
// Whether the library at `path` is one that calls a thread's function, or main().
bool wrappers_starts_threads(const char *path);
// Corrects `wrapper` by each frame's place in the stack. What a program's own operator new or Rust allocator
// calls is a wrapper too. The frame that a thread starts in is none, if the blame would fall on libc's
// start-up.
void wrappers_mark_stack(frame_list *frames);
// The index of the first of the outermost frames that only start the program or a thread; the count if there
// are none.
size_t wrappers_find_start_up(const frame_list *frames);
