// The heaps of all of a process's allocators, read together: a block of one may keep a block of another
// alive.
#pragma once

#include "allocators/allocator.h"

struct heap_member {
    struct allocator allocator;
    bool required; // if this heap cannot be read, the whole set fails
    struct heap heap;
    struct error unread; // why an optional heap was left out; ERROR_NONE if it was read
};

typedef VEC(struct heap_member) heap_set;

// Add every member before the first of the calls below. An allocator with no reader is left out as unread.
void heap_set_add(heap_set *set, const struct allocator *allocator, bool required);
// As heap_locate() and heap_walk(). `merged` gets the figures and lists of all members that were read, and
// has no reader. Its areas leave out the `foreign` ranges. Call heap_set_deinit() even on failure.
bool heap_set_locate(heap_set *set, struct heap *merged, struct space *space, struct error *err);
// The same, with the large blocks that a short search finds.
bool heap_set_locate_all(heap_set *set, struct heap *merged, struct space *space, struct error *err);
bool heap_set_walk(heap_set *set, struct heap *merged, struct space *space, struct walk_options options,
                   struct error *err);
void heap_set_deinit(heap_set *set, struct heap *merged);

// The heap of the member that has an area at `address`, or NULL.
const struct heap *heap_set_owner(const heap_set *set, uint64_t address);

// These call the function of `struct heap_reader` for each member that was read. Block addresses rise
// within a member.
bool heap_set_each_block(heap_set *set, struct space *space, block_visitor *visit, void *context);
bool heap_set_has_changed(const heap_set *set, const struct space *space);
void heap_set_sample(const heap_set *set, uint64_t address, const uint64_t *words, size_t count,
                     struct heap_sample *sample);
void heap_set_code(const heap_set *set, struct space *space, struct malloc_code *code);

static inline bool heap_member_was_read(const struct heap_member *member)
{
    return member->unread.kind == ERROR_NONE;
}
