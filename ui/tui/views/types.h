// The panel on one object, which a row with an `id` opens.
#pragma once

#include "tui/view.h"

extern const struct panel_kind object_panel;
