// The longest stop that a command may cause: --max-pause.
#pragma once

#include "base/error.h"

#include <stdint.h>

#define PAUSE_DEFAULT_MS 2000
#define PAUSE_UNLIMITED UINT32_MAX

uint64_t pause_limit_ms(void);
// Returns the previous limit, so that a front end can raise it for one command and restore it.
uint64_t pause_set_limit_ms(uint64_t limit_ms);
// Fails with ERROR_PAUSE if a stop of this length is too long. `subject` is what would stop: "pid 42".
bool pause_check(const char *subject, double forecast_ms, struct error *err);
