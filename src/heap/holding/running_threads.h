// What can be known of threads without a stop.
#pragma once

#include "heap/scan.h"

// Fills the scan's `threads`. The only registers are the arguments of a system call; a thread that is running
// has no stack pointer either, and any thread may lack its thread pointer.
void running_threads_read(struct heap_scan *scan);
