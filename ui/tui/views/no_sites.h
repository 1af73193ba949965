// What the Sites view shows while it has no rows: where the memory already is.
#pragma once

#include "tui/view.h"

// A panel's `fetch`. It gives NULL if the table has rows.
void *no_sites_fetch(const struct fetch_context *context);
// A panel's `draw_empty`.
void no_sites_draw(struct area area, const struct draw_context *context);
