// The keys that need a target: views, controls, the prompt, and the choice among targets.
#pragma once

#include "tui/overview.h"
#include "tui/screen.h"

void inspecting_add_keys(key_groups *groups, const struct overview *overview);
