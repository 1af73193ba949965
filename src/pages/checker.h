// Two inventories compared as fork-sharing-checker does it, but for one thing: a page that has moved still
// counts.
#pragma once

#include "pages/inventory.h"

struct checker_row {
    const struct mapping *mapping;
    uint64_t size, mapped, shared; // in pages
    uint64_t moved;                // of the shared ones: the reference has them at another address
};

typedef VEC(struct checker_row) checker_rows;

// Appends a row for each mapping of `layout`, which is usually `target` itself.
void checker_compare(const struct inventory *layout, const struct inventory *reference,
                     const struct inventory *target, checker_rows *rows);
