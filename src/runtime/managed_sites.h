// The stacks that allocate in a runtime's own heap, as sites of the kind `managed`.
#pragma once

#include "runtime/objects.h"
#include "trace/counters/growth.h"
#include "trace/counters/stats.h"

struct managed_site {
    struct stack stack;
    size_t index;          // in `all`
    struct site_stats sum; // in the latest snapshot
    int64_t earlier_bytes[2];
    struct managed_site *row; // that shows it at `row_depth`; NULL until that is known
    unsigned row_depth;
};

// Zero-initialised, it is empty.
struct managed_sites {
    VEC(struct managed_site *) all;
    struct map by_frames;
    struct notes text;
    struct growth_window window;
};

void managed_sites_deinit(struct managed_sites *sites);
// The site of these frames, made now if it is new. It copies them and their text.
struct managed_site *managed_site_of(struct managed_sites *sites, const frame_list *frames);
// Growth is measured from zero, and from now.
void managed_sites_start_over(struct managed_sites *sites);

// For each snapshot: clear the figures, add them anew, and append the sites that have allocated.
void managed_sites_clear(struct managed_sites *sites);
void managed_site_add(struct managed_site *site, const struct backtrace_stats *figures);
// A wrapper at the top is beside the `depth` other frames; at depth 0 the one other is the frame to blame.
void managed_sites_append(struct managed_sites *sites, unsigned depth, site_stats_list *list);
