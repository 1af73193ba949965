// The target for a core file.
#pragma once

#include "inspection/inspection.h"

// Opens the core at `path`, and adds its target to the inspection.
struct target *core_target_add(struct inspection *inspection, const char *path, struct error *err);
