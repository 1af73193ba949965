#include "pages/picture.h"

#include "base/page.h"

static enum page_state state_of(const struct sharing *now, const struct sharing *before,
                                struct inventory_page page)
{
    uint64_t entry = *page.entry;
    if (!entry_is_mapped(entry))
        return entry & PAGEMAP_SWAPPED ? PAGE_SWAPPED : PAGE_ZERO;
    if (sharing_is_shared(now, entry))
        return PAGE_SHARED;
    const uint64_t *old = inventory_find(&before->inventory, page.address);
    bool copied = old && sharing_is_shared(before, *old) &&
                  (!now->inventory.exact || pagemap_frame(*old) != pagemap_frame(entry));
    return copied ? PAGE_COPIED : PAGE_PRIVATE;
}

void picture_take(struct picture *picture, const struct sharing *now, const struct sharing *before,
                  const struct mapping *mapping)
{
    uint64_t pages = (mapping->end - mapping->start) / page_bytes(),
             pages_per_cell = howmany(pages, PICTURE_CELLS);
    *picture = (struct picture){
        .pages_per_cell = pages_per_cell,
        .cell_count = howmany(pages, pages_per_cell),
        .totals[PAGE_ABSENT] = pages,
    };
    for (struct inventory_page page = inventory_first(&now->inventory, mapping); page.entry;
         inventory_step(&page)) {
        enum page_state state = state_of(now, before, page);
        picture->cells[(page.address - mapping->start) / page_bytes() / pages_per_cell][state]++;
        picture->totals[state]++;
        picture->totals[PAGE_ABSENT]--;
    }
}

enum page_state picture_state(const struct picture *picture, size_t first, size_t count)
{
    uint64_t pages[PAGE_STATES] = {0};
    for (size_t cell = first; cell < MIN(first + count, picture->cell_count); cell++)
        for (enum page_state state = 0; state < PAGE_ABSENT; state++)
            pages[state] += picture->cells[cell][state];
    enum page_state commonest = PAGE_ABSENT;
    for (enum page_state state = 0; state < PAGE_ABSENT; state++)
        if (pages[state] > pages[commonest])
            commonest = state;
    return pages[PAGE_COPIED] ? PAGE_COPIED : commonest;
}
