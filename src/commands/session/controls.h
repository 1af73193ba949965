// The values that `bt` and `sample` take, for the options that set the same.
#pragma once

#include "base/error.h"
#include "trace/trace.h"

#include <stdint.h>

bool parse_depth(const char *text, unsigned *depth, struct error *err);
bool parse_sampling(const char *text, struct sampling *sampling, struct error *err);
