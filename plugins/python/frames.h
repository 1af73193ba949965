// Interpreters, their threads, and the calls that those are in.
#pragma once

#include "python/heap.h"

#define THREAD_WORDS 32 // of a thread's state, which have all that we read

typedef VEC(uint64_t) pointer_list;

// 0 if none is running.
uint64_t python_first_interpreter(struct python_heap *heap);
// Replaces `threads` with the states of its threads. False if the list kept changing as it was read.
bool python_list_threads(struct python_heap *heap, uint64_t interpreter, pointer_list *threads);
// The id that the kernel gave the thread; 0 before 3.11.
uint64_t python_thread_tid(struct python_heap *heap, uint64_t thread);
uint64_t python_innermost_frame(struct python_heap *heap, uint64_t thread);
// The code that a frame runs; 0 if the frame is the interpreter's own, or none.
uint64_t python_frame_code(struct python_heap *heap, uint64_t frame);
