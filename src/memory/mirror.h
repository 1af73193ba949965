// The address space of a live process as it was at one instant, held in our own memory. heap/precopy.h fills
// it.
#pragma once

#include "memory/page_store.h"

struct mirror {
    struct memory memory; // reads the rest of this struct, which must stay in place
    struct page_store pages;
    char *maps_text;
    // By rising address: the pages that were there. A resident run is in `pages`, unless it is marked `file`:
    // that one holds what its file does, and is read from the process.
    page_runs runs;
};

void mirror_init(struct mirror *mirror, const struct memory *source, const struct pagemap *pagemap);
// Safe on a zero-initialised mirror.
void mirror_deinit(struct mirror *mirror);
