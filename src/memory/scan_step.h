// Progress, and giving up, in work that may run as a tracer job.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// progress_step(), which also gives way to a signal that a tracer job is holding back, and to the deadline.
bool scan_step(const char *what, uint64_t done, uint64_t total);

// When the target must be let go, by clock_now_ns(); 0 for never.
void scan_set_deadline(uint64_t deadline_ns);
bool scan_is_overdue(void);
