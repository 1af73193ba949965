#include "agent/hooks/mappings.h"

#include "agent/budget.h"
#include "agent/counting/tally.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/script.h"

#include <linux/mman.h>

#define RANGES REGION_ARRAY(struct mapped_range, ranges)
#define RANGES_A_PAGE (4096 / sizeof(struct mapped_range))

// Two threads may unmap parts of one mapping, so the table is changed only under the lock.
static uint32_t range_count(void)
{
    uint32_t count = REGION->usage.ranges;
    return count <= LAYOUT.range_count ? count : 0;
}

// The first range, in falling order, that starts below `end`.
static uint32_t first_below(uint64_t end)
{
    uint32_t low = 0, high = range_count();
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (RANGES[middle].start >= end)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_room(uint32_t count)
{
    return count < LAYOUT.range_count &&
           (count / RANGES_A_PAGE < REGION->usage.range_pages ||
            region_claim(&REGION->usage.range_pages, 0, 1, UINT32_MAX, 4096, NEED_SAMPLES) != UINT32_MAX);
}

static bool insert(struct mapped_range range)
{
    uint32_t count = range_count(), index = first_below(range.end);
    if (!has_room(count)) {
        region_drop();
        return false;
    }
    for (uint32_t i = count; i > index; i--)
        RANGES[i] = RANGES[i - 1];
    RANGES[index] = range;
    REGION->usage.ranges = count + 1;
    return true;
}

// True if that was the last piece of its mapping.
static bool erase(uint32_t index, uint32_t count)
{
    struct mapped_range gone = RANGES[index];
    for (uint32_t i = index; i + 1 < count; i++)
        RANGES[i] = RANGES[i + 1];
    REGION->usage.ranges = --count;
    for (uint32_t i = 0; gone.split && i < count; i++)
        if (RANGES[i].serial == gone.serial)
            return false;
    return true;
}

static void count_unmapped(struct thread_buffer *buffer, struct mapped_range range, uint64_t bytes, bool last)
{
    uint64_t cut = tally_open(buffer);
    if (range.born >= CUT_FLOOR(cut))
        tally_add(
            buffer, cut, range.site,
            &(struct counters){.freed_bytes = bytes,
                               .frees = last,
                               .life_ticks = last ? tally_life(range.site, range.born, os_ticks()) : 0});
    tally_close(buffer, cut);
}

// Cuts [start, end) out of every range, with the lock held.
static void cut_out(struct thread_buffer *buffer, uint64_t start, uint64_t end)
{
    for (uint32_t rounds = range_count(); rounds > 0; rounds--) {
        uint32_t count = range_count(), index = first_below(end);
        if (index >= count || RANGES[index].end <= start)
            return;
        struct mapped_range *range = &RANGES[index], old = *range;
        uint64_t bytes = (old.end < end ? old.end : end) - (old.start > start ? old.start : start);
        bool last = false;
        if (old.start < start && old.end > end) {
            struct mapped_range lower = old;
            lower.end = start;
            range->start = end;
            range->split = lower.split = 1;
            bytes += insert(lower) ? 0 : lower.end - lower.start;
        } else if (old.start < start) {
            range->end = start;
        } else if (old.end > end) {
            range->start = end;
        } else {
            last = erase(index, count);
        }
        count_unmapped(buffer, old, bytes, last);
    }
}

static uint64_t whole_pages(uint64_t size)
{
    return (size + 4095) & ~4095ULL;
}

static void add(struct thread_buffer *buffer, uint64_t start, uint64_t size, uint32_t site)
{
    uint64_t cut = tally_open(buffer);
    struct mapped_range range = {.start = start,
                                 .end = start + size,
                                 .site = site,
                                 .born = tally_birth(cut, os_ticks()),
                                 .serial = ++state.range_serial};
    if (!site)
        region_drop();
    else if (insert(range))
        tally_add(buffer, cut, site, &(struct counters){.allocs = 1, .alloc_bytes = size});
    tally_close(buffer, cut);
}

// mremap may fail, so its range stays until we know. But once it has moved, another thread may map the
// old address first and cut our range out for us: the serial tells whether what is there is still ours.
static uint32_t serial_at(uint64_t address)
{
    uint32_t index = first_below(address + 1);
    return index < range_count() && RANGES[index].end > address ? RANGES[index].serial : 0;
}

// Whether an allocator is mapping more heap, whose blocks will be counted one by one.
static bool is_heap(const struct call *call)
{
    uint32_t module = modules_find(call->return_address);
    const struct hook *unmarked = call->notes.thread->unmarked;
    if (MODULES[module].allocator)
        return true;
    // That call may still be running. Apart from its heap, all that libc maps for itself is stacks.
    return unmarked && modules_find(unmarked->function) == module &&
           !(call->args[3] & (MAP_STACK | MAP_SHARED)) &&
           (!unmarked->arena_bytes || unmarked->arena_bytes == call->args[1]);
}

bool mappings_before(struct call *call)
{
    uint64_t start = call->args[0], size = whole_pages(call->args[1]);
    if (call->hook->call == CALL_MMAP)
        return !is_heap(call);
    if (!range_count() || start % 4096 || start + size <= start || (start + size) >> ADDRESS_BITS ||
        !os_lock())
        return false;
    call->notes.serial = call->hook->call == CALL_MREMAP ? serial_at(start) : 0;
    if (call->hook->call == CALL_MUNMAP)
        cut_out(call->notes.thread->thread_buffer, start, start + size);
    os_unlock();
    return call->hook->call == CALL_MREMAP;
}

void mappings_after(const struct call *call)
{
    const uint64_t *args = call->notes.args;
    struct thread_buffer *buffer = call->notes.thread->thread_buffer;
    bool moved = call->hook->call == CALL_MREMAP;
    bool counts = moved ? call->notes.serial != 0 : (args[3] & MAP_ANONYMOUS) && (int)args[2] != PROT_NONE;
    if (call->result == (uint64_t)-1 || (!counts && !range_count()))
        return;
    uint32_t site =
        counts ? site_of(call->notes.thread, call_caller(call), SITE_MMAP) ?: sites_no_room(SITE_MMAP) : 0;
    uint64_t size = whole_pages(args[moved ? 2 : 1]);
    if (!os_lock())
        return;
    if (moved && counts && !(args[3] & MREMAP_DONTUNMAP) && serial_at(args[0]) == call->notes.serial)
        cut_out(buffer, args[0], args[0] + whole_pages(args[1]));
    cut_out(buffer, call->result, call->result + size);
    if (counts)
        add(buffer, call->result, size, site);
    os_unlock();
}
