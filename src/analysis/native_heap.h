// What the reports on a target's malloc heap share.
#pragma once

#include "commands/notes.h"
#include "heap/scan.h"

// The allocator that serves the target if that is not glibc's; else one with no `name`.
// `replaces` says whether it has taken over malloc(), or stands beside it.
struct allocator native_other_allocator(const struct target *target, bool *replaces);

// The words that the reports with a walk take.
#define WALK_KEYWORDS "nostop swapin"
#define WALK_ARGUMENTS "[nostop] [swapin]"
struct walk_terms walk_terms_of(const struct request *request);
struct heap_scan_options native_walk_options(struct walk_terms terms);
// Fails if a report on objects has such words and means a runtime's heap, which would not heed them.
bool walk_terms_check(const struct request *request, struct error *err);

// heap_scan_run(), with the reasons that it cannot be done and what it leaves out, in the user's words.
bool native_scan(struct target *target, struct heap_scan *scan, struct heap_scan_options options,
                 struct notes *notes, struct error *err);

// The block that an id points into.
bool native_block(const struct heap_scan *scan, uint64_t id, uint32_t *index, struct error *err);

object_lister native_referrers, native_roots;
