// The screen over an inspection, for the screen's thread.
#pragma once

#include "tui/overview.h"
#include "tui/screen.h"

// Turns to the target at this address, if it is still there.
void inspecting_follow(uintptr_t target);
void inspecting_add_keys(key_groups *groups, const struct overview *overview);
