// Anonymous mappings made outside the allocator, as sites of kind SITE_MMAP. They are never sampled.
#pragma once

#include "agent/hooks/call.h"

// True if mappings_after() must see the result.
bool mappings_before(struct call *call);
void mappings_after(const struct call *call);
