// Progress, and giving up, in work that may run as a tracer job.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// progress_step(), which also gives way to a signal that a tracer job is holding back.
bool heap_step(const char *what, uint64_t done, uint64_t total);
