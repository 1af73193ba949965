// Memory that the program takes past its allocator, as sites of kind SITE_MMAP: anonymous and writable
// mappings, reserved addresses once they are made usable, threads' stacks, sbrk and System V segments. None
// is sampled.
#pragma once

#include "agent/hooks/call.h"

// True if mappings_after() must see the result.
bool mappings_before(struct call *call);
void mappings_after(const struct call *call);
