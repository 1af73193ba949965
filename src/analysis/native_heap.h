// What the reports on a target's malloc heaps share.
#pragma once

#include "heap/scan.h"
#include "inspection/target.h"

struct heap_scan_options native_walk_options(struct walk_terms terms);
// Runs heap_scan_run() on every allocator of the target. It fails unless the heap of the one that serves
// malloc() can be read, and notes any other that is left out. With `options.partial`, both are the caller's
// to check.
bool native_scan(struct target *target, struct heap_scan *scan, struct heap_scan_options options,
                 struct notes *notes, struct error *err);
// Finds what it can of the areas and metadata of every allocator, quickly and with no walk. Call
// heap_scan_deinit() even on failure.
bool native_locate(struct target *target, struct heap_scan *scan, struct error *err);
// After blocks were read through a live scan: fails if some were swapped out, or the program is gone.
bool native_check_read(const struct heap_scan *scan, struct error *err);
// For a report that calls a block lost or unreached: notes what else may hold it, if the scan could not see
// all the roots.
void native_note_unseen(const struct heap_scan *scan, struct notes *notes);
// A sentence on a member that was left out, with the reason.
struct error_text native_describe_unread(const struct heap_member *member);
// Appends the target's allocators, except those whose heap can be read and is empty. The first is always
// kept.
void native_allocators_in_use(struct target *target, allocator_list *allocators);
// The index of the block that `id` points into.
bool native_block(const struct heap_scan *scan, uint64_t id, uint32_t *index, struct error *err);
