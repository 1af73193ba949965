#include "pages/sharing.h"

#include "base/page.h"

static bool read_theirs(struct sharing *sharing, const struct process *other, struct error *err)
{
    scoped_inventory struct inventory inventory;
    if (!inventory_take(&inventory, other, INVENTORY_PAGES, err))
        return false;
    frame_set_add_inventory(&sharing->theirs, &inventory);
    sharing->with = other->pid;
    return true;
}

bool sharing_measure(struct sharing *sharing, const struct process *process, pid_t with, struct error *err)
{
    *sharing = (struct sharing){0};
    if (with == process->pid)
        return error_usage(err, "pid %d is the process itself", with) ||
               error_remedy(err, "name another one to compare it with");
    SCOPED(process_close) struct process other = {.dir = -1, .pidfd = -1};
    if (with != SHARING_ANYONE &&
        (!process_open(&other, with, err) || (pagemap_shows_frames() && !read_theirs(sharing, &other, err))))
        return false;
    return inventory_take(&sharing->inventory, process,
                          INVENTORY_PAGES | (sharing->with ? 0 : INVENTORY_USAGE), err);
}

void sharing_deinit(struct sharing *sharing)
{
    inventory_deinit(&sharing->inventory);
    frame_set_deinit(&sharing->theirs);
}

bool sharing_is_shared(const struct sharing *sharing, uint64_t entry)
{
    if (!entry_is_mapped(entry))
        return false;
    if (sharing->with == SHARING_ANYONE)
        return !(entry & PAGEMAP_EXCLUSIVE);
    // The other process was read first, and may have let go of the frame since.
    bool alone = (entry & (PAGEMAP_EXCLUSIVE | INVENTORY_HUGE)) == PAGEMAP_EXCLUSIVE;
    return !alone && frame_set_has(&sharing->theirs, pagemap_frame(entry));
}

void sharing_count(const struct sharing *sharing, const struct mapping *mapping, struct sharing_stats *sum)
{
    struct sharing_stats own = {0};
    for (struct inventory_page page = inventory_first(&sharing->inventory, mapping); page.entry;
         inventory_step(&page)) {
        uint64_t entry = *page.entry;
        own.mapped_bytes += entry_is_mapped(entry) * page_bytes();
        own.shared_bytes += sharing_is_shared(sharing, entry) * page_bytes();
        own.huge_bytes += (entry_is_mapped(entry) && entry & INVENTORY_HUGE) * page_bytes();
        own.swap_bytes += entry & PAGEMAP_SWAPPED ? page_bytes() : 0;
        own.zero_bytes += entry & INVENTORY_ZERO ? page_bytes() : 0;
    }
    if (sharing->with == SHARING_ANYONE) {
        // smaps looks at each part of a huge page, knows the zero page on any kernel, and finds swapped
        // shared memory.
        const struct mapping_usage *usage = smaps_usage(&sharing->inventory.smaps, mapping);
        own.mapped_bytes = usage->rss_bytes + usage->hugetlb_private_bytes + usage->hugetlb_shared_bytes;
        own.shared_bytes = usage->shared_bytes + usage->hugetlb_shared_bytes;
        own.swap_bytes = usage->swap_bytes;
    }
    sum->size_bytes += mapping->end - mapping->start;
    sum->mapped_bytes += own.mapped_bytes;
    sum->shared_bytes += own.shared_bytes;
    sum->huge_bytes += own.huge_bytes;
    sum->swap_bytes += own.swap_bytes;
    sum->zero_bytes += own.zero_bytes;
}

struct sharing_stats sharing_total(const struct sharing *sharing)
{
    struct sharing_stats total = {0};
    vec_each (mapping, &sharing->inventory.smaps.maps.list)
        if (!inventory_is_ours(&sharing->inventory, mapping))
            sharing_count(sharing, mapping, &total);
    return total;
}
