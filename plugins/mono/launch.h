#pragma once

#include <stdbool.h>

// Whether a command looks as if it will start Mono: by its words, or as a script that mentions it.
bool launches_mono(char *const *argv);
