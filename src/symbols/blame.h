// Which frame a stack is blamed on: the program's own before a package's, and that before the standard
// library's.
#pragma once

#include "base/error.h"

#include <stdint.h>

// From now on no frame whose function, file or module matches `pattern` is blamed, if another can be. NULL
// ends all such skipping. Call it on the inspection's thread.
bool blame_skip(const char *pattern, struct error *err);
// The patterns so far as one, or NULL.
const char *blame_skipped(void);
// It rises with each change, for those who keep what follows from the blame.
uint32_t blame_changes(void);
