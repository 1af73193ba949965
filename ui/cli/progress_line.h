// Slow work's progress on one line of standard error, if that is a terminal which can erase it.
#pragma once

#include <stdint.h>

// From now on steps are shown, the first of them after `delay_ms`.
void progress_line_start(uint64_t delay_ms);
// A progress_listener's `step`.
void progress_line_step(void *context, const char *what, uint64_t done, uint64_t total);
// Makes way for other text, until the next step.
void progress_line_clear(void);
void progress_line_stop(void);
