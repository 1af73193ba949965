// A set of physical pages, at about a bit for each page of the machine. Zero-initialised, it is empty.
#pragma once

#include "base/map.h"
#include "pages/inventory.h"

struct frame_set {
    struct map blocks; // bitmaps of neighbouring frames
    uint64_t count;
};

// False if `frame` was in the set already.
bool frame_set_add(struct frame_set *set, uint64_t frame);
// Adds every page that takes up memory.
void frame_set_add_inventory(struct frame_set *set, const struct inventory *inventory);
bool frame_set_has(const struct frame_set *set, uint64_t frame);
// How many frames are in both.
uint64_t frame_set_common(const struct frame_set *a, const struct frame_set *b);
void frame_set_deinit(struct frame_set *set);
