// Threads and fibers: their frames, and their local variables.
#pragma once

#include "ruby/graph/build.h"

// During the walk, for a Thread whose structure is at `thread`.
void ruby_threads_note(struct build *build, const struct ruby_object *object, uint64_t thread);
// Adds the roots of the living threads that were noted.
void ruby_threads_add_roots(struct build *build);
// The edges of a Fiber, which holds its frames unless a thread is running it.
void ruby_threads_add_fiber(struct build *build, uint32_t node, uint64_t fiber);
// The environment that a frame's or a block's pointer to its locals belongs to; 0 if they are on a stack.
uint64_t ruby_threads_environment(struct ruby_reader *reader, uint64_t pointer);
