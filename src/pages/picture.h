// One mapping's pages in a fixed number of cells, for drawing at any size.
#pragma once

#include "pages/sharing.h"

#define PICTURE_CELLS 4096UL

enum page_state {
    PAGE_SHARED,
    PAGE_PRIVATE,
    PAGE_COPIED, // private now, and shared at the previous measurement
    PAGE_SWAPPED,
    PAGE_ZERO,
    PAGE_ABSENT,
    PAGE_STATES,
};

struct picture {
    uint64_t pages_per_cell;
    size_t cell_count;
    uint64_t totals[PAGE_STATES];               // in pages
    uint64_t cells[PICTURE_CELLS][PAGE_ABSENT]; // the same; the rest of a cell is absent
};

// `before` is an earlier measurement of the same process, or zeroed.
void picture_take(struct picture *picture, const struct sharing *now, const struct sharing *before,
                  const struct mapping *mapping);

// What to show for `count` cells from `first`: a copy if there is any, else the commonest state that is not
// absence.
enum page_state picture_state(const struct picture *picture, size_t first, size_t count);
