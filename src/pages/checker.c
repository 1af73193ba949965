#include "pages/checker.h"

#include "pages/frame_set.h"

// In a dump of fork-sharing-checker's, the zero page looks like any other but for turning up again and again.
// So only a frame that the reference holds once is followed to another address.
struct reference {
    const struct inventory *inventory;
    struct frame_set held, repeated;
};

static void count_page(const struct reference *reference, struct inventory_page page, struct checker_row *row)
{
    uint64_t frame = pagemap_frame(*page.entry);
    row->mapped++;
    if (!frame_set_has(&reference->held, frame))
        return;
    const uint64_t *there = inventory_find(reference->inventory, page.address);
    bool in_place = there && pagemap_frame(*there) == frame;
    bool moved = !in_place && !frame_set_has(&reference->repeated, frame);
    row->shared += in_place || moved;
    row->moved += moved;
}

void checker_compare(const struct inventory *layout, const struct inventory *reference,
                     const struct inventory *target, checker_rows *rows)
{
    struct reference known = {.inventory = reference};
    vec_each (entry, &reference->entries)
        if (entry_is_mapped(*entry) && !frame_set_add(&known.held, pagemap_frame(*entry)))
            frame_set_add(&known.repeated, pagemap_frame(*entry));
    vec_each (mapping, &layout->smaps.maps.list) {
        if (inventory_is_ours(layout, mapping))
            continue;
        struct checker_row row = {.mapping = mapping,
                                  .size = (mapping->end - mapping->start) / inventory_page_bytes(layout)};
        for (struct inventory_page page = inventory_first(target, mapping); page.entry; inventory_step(&page))
            if (entry_is_mapped(*page.entry))
                count_page(&known, page, &row);
        vec_push(rows, row);
    }
    frame_set_deinit(&known.held);
    frame_set_deinit(&known.repeated);
}
