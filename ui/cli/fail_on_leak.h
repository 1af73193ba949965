#pragma once

#include <stdbool.h>

// For a subcommand with verdicts of its own: whether --fail-on-leak was given, which then judges nothing.
bool fail_on_leak_take_over(void);
bool fail_on_leak_is_wanted(void);
