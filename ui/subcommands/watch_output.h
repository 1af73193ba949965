// How `meminspect watch` prints a verdict.
#pragma once

#include "cli/console.h"
#include "inspection/watcher.h"

// Text has a line for each leak, and the other formats one for every process. False if it cannot be written.
bool watch_print(struct console_output *output, const struct watch_result *result);
