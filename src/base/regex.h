#pragma once

#include "base/error.h"

#include <regex.h>

// Compiles an extended regular expression. After a success it needs regfree().
bool regex_compile(const char *pattern, regex_t *regex, struct error *err);
