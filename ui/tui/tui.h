// The full-screen front end.
#pragma once

#include "cli/frontend.h"

extern const struct frontend tui_frontend;
