// The agent's records of its threads, in the target's private memory.
#pragma once

#include "agent/image.h"
#include "memory/memory.h"

// Whether any thread is inside a hook.
bool thread_records_any_busy(const struct memory *memory, uint64_t image_base);
// Whether any thread is finding the site of a block, and so may be in a script reader.
bool thread_records_any_reading(const struct memory *memory, uint64_t image_base);
// Zeroes the word at `offset` in each, while the threads are stopped.
void thread_records_clear(const struct memory *memory, uint64_t image_base, size_t offset);

typedef bool mark_test(const void *context, const struct thread *record);
// Clears the marks for which `is_abandoned` holds, and gives their number. Every thread must be stopped.
size_t thread_records_unmark(const struct memory *memory, uint64_t image_base, mark_test *is_abandoned,
                             const void *context);
