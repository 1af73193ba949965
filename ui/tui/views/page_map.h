// The pane of the Maps and Sharing views that shows each page of the selected mapping.
#pragma once

#include "pages/sharing.h"
#include "tui/view.h"

// Core. Measures the target for this panel, and keeps the result until the next time. NULL and `err` on
// failure.
const struct sharing *page_map_measure(const struct fetch_context *fetch_context, pid_t with);

// Hooks for a panel that measures so, and whose rows have a `start`.
bool page_map_applies(struct target *target);
void *page_map_describe(const struct fetch_context *fetch_context);
void page_map_draw(struct area area, const struct draw_context *context);
