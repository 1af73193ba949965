// What the reports on a target's malloc heap share.
#pragma once

#include "heap/scan.h"
#include "inspection/target.h"

// The allocator that serves the target if its heap cannot be walked; else one with no `type`.
// `replaces` says whether it has taken over malloc(), or stands beside it.
struct allocator native_other_allocator(const struct target *target, bool *replaces);

struct heap_scan_options native_walk_options(struct walk_terms terms);
// heap_scan_run(), with the reasons that it cannot be done and what it leaves out, in the user's words.
bool native_scan(struct target *target, struct heap_scan *scan, struct heap_scan_options options,
                 struct notes *notes, struct error *err);
// The block that an id points into.
bool native_block(const struct heap_scan *scan, uint64_t id, uint32_t *index, struct error *err);
