// The detail of a site, for any panel whose rows have a site's `id`: its stack, the source around one frame,
// and its live blocks by size and age.
#pragma once

#include "tui/view.h"

// The panel's `state`.
struct frame_choice {
    int64_t site;
    int step; // from the frame that is blamed
};

void *site_describe(const struct fetch_context *fetch_context);
void site_discard(void *detail);
void site_draw_detail(struct area area, const struct draw_context *context);
// For the keys J and K, or Down and Up.
void site_press_frame(const struct draw_context *context, int key);
size_t site_spark(const struct fetch_context *fetch_context, double *values);

#define SITE_DETAIL                                                                    \
    .describe = site_describe, .describe_twice = true, .discard_detail = site_discard, \
    .state_size = sizeof(struct frame_choice)

// One site in full. It opens from any row whose `id` is a site's.
extern const struct panel_kind site_panel;
