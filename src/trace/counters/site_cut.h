// The stack that the agent would have kept for a site at a lower depth. The rules are those of
// agent/stacks/depth.h, and of script_walk_site() in the agent.
#pragma once

#include "trace/counters/known_site.h"

// A new site, in no table; NULL if `site` is no deeper than that. `wrappers` remembers which frames are
// wrappers: zero-initialise it before the first call.
struct known_site *site_cut(const struct known_site *site, unsigned depth, unsigned script_depth,
                            struct map *wrappers);
