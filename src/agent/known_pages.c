#include "agent/known_pages.h"

#include "agent/os.h"

// `state.page_changes` counts the changes that have begun in its high half, and those under way in the low.
#define CHANGE_BEGUN (1ULL << 32)

bool page_readable(uint64_t address)
{
    if (likely(page_is_known(state.known_pages, address)))
        return true;
    uint64_t changes = LOAD(state.page_changes), *known = &state.known_pages[known_page_index(address)];
    if (address < 4096 || os_probe(address & ~4095ULL, 0) == PROBE_UNREADABLE)
        return false;
    if (changes % CHANGE_BEGUN == 0) {
        __atomic_store_n(known, address | 4095, __ATOMIC_SEQ_CST);
        if (LOAD(state.page_changes) != changes)
            STORE(*known, 0);
    }
    return true;
}

void pages_forget(uint64_t start, uint64_t end)
{
    uint64_t first = start >> 12, count = (end - start + 4095) >> 12;
    for (uint64_t i = 0; i < count && i < KNOWN_PAGES; i++) {
        uint64_t *known = &state.known_pages[count < KNOWN_PAGES ? known_page_index((first + i) << 12) : i];
        if ((LOAD(*known) >> 12) - first < count)
            STORE(*known, 0);
    }
}

void pages_change_begin(void)
{
    ADD(state.page_changes, CHANGE_BEGUN + 1);
}

void pages_change_end(void)
{
    ADD(state.page_changes, -1ULL);
}
