#include "agent/stacks/known_pages.h"

#include "agent/budget.h"

#define TABLE (&config.settings.readable)

// The table is asked again after the store: a removal in between would have missed it.
bool page_look_up(uint64_t address)
{
    uint64_t *known = &state.known_pages[known_page_index(address)];
    if (!readable_test(TABLE, address, true))
        return false;
    __atomic_store_n(known, address | 4095, __ATOMIC_SEQ_CST);
    if (readable_test(TABLE, address, false))
        return true;
    STORE(*known, 0);
    return false;
}

bool pages_readable(uint64_t start, uint64_t size)
{
    for (uint64_t page = start & ~4095ULL; page < start + size; page += 4096)
        if (!page_readable(page))
            return false;
    return start + size >= start;
}

void pages_add(uint64_t start, uint64_t end)
{
    if (start < end && end <= ADDRESS_LIMIT && !readable_add(TABLE, start, end) && state.counting)
        budget_note(SHORTAGE_PAGES);
}

static void forget(uint64_t start, uint64_t end)
{
    uint64_t first = start >> 12, count = ((end + 4095) >> 12) - first;
    for (uint64_t i = 0; i < count && i < KNOWN_PAGES; i++) {
        uint64_t *known = &state.known_pages[count < KNOWN_PAGES ? known_page_index((first + i) << 12) : i];
        if ((LOAD(*known) >> 12) - first < count)
            STORE(*known, 0);
    }
}

bool pages_remove(uint64_t start, uint64_t end)
{
    if (start >= end || end > ADDRESS_LIMIT) // the kernel refuses it
        return false;
    unsigned loss = readable_remove(TABLE, start, end);
    if (loss & LOST_MORE && state.counting)
        budget_note(SHORTAGE_PAGES);
    if (!(loss & LOST_USED))
        return false;
    forget(loss & LOST_MORE ? 0 : start, loss & LOST_MORE ? ADDRESS_LIMIT : end);
    ADD(config.settings.stack_cache_generation, 1);
    return true;
}

void pages_note_stack(uint64_t sp)
{
    uint64_t low = config.settings.stack_low;
    if (sp >= config.settings.stack_floor && sp < low && !page_readable(sp)) {
        pages_add(sp, low);
        config.settings.stack_low = sp & ~4095ULL;
    }
}
