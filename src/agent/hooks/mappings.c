#include "agent/hooks/mappings.h"

#include "agent/budget.h"
#include "agent/counting/tally.h"
#include "agent/hooks/mapped_ranges.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/script.h"

#include <linux/ipc.h>
#include <linux/mman.h>

#define FAILED ((uint64_t)-1)

static uint64_t whole_pages(uint64_t size)
{
    return (size + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1);
}

// Whether an allocator is taking more heap, whose blocks will be counted one by one.
static bool is_heap(const struct call *call)
{
    uint32_t module = modules_find(call->return_address);
    const struct hook *unmarked = call->notes.thread->unmarked;
    if (MODULES[module].allocator)
        return true;
    // That call may still be running. Apart from its heap, all that libc maps for itself is stacks.
    if (!unmarked || modules_find(unmarked->function) != module)
        return false;
    if (call->hook->call != CALL_MMAP)
        return !unmarked->arena_bytes;
    return !(call->args[3] & (MAP_STACK | MAP_SHARED)) &&
           (!unmarked->arena_bytes || unmarked->arena_bytes == call->args[1]);
}

// A stack is reserved first, and made usable at once. A file that is only read costs nothing but page cache.
static bool takes_memory(uint64_t protection, uint64_t flags)
{
    return flags & MAP_ANONYMOUS ? (int)protection != PROT_NONE || flags & MAP_STACK
                                 : protection & PROT_WRITE;
}

static bool was_usable(uint64_t address)
{
    return readable_test(&config.settings.readable, address, false);
}

// Between a page that was usable and one that was not: the first address above the change.
static uint64_t find_edge(uint64_t low, uint64_t high)
{
    bool low_usable = was_usable(low);
    while (high - low > PAGE_BYTES) {
        uint64_t middle = low + ((high - low) / 2 & ~(PAGE_BYTES - 1));
        *(was_usable(middle) == low_usable ? &low : &high) = middle;
    }
    return high;
}

// A program that commits more of a reservation often names the earlier part again.
static bool note_commit(struct call *call, uint64_t start, uint64_t end)
{
    uint64_t last = end - PAGE_BYTES;
    bool first_usable = was_usable(start), last_usable = was_usable(last);
    if (first_usable && last_usable)
        return false;
    call->notes.start = first_usable ? find_edge(start, last) : start;
    call->notes.end = last_usable ? find_edge(start, last) : end;
    return !is_heap(call);
}

static void cut_out(const struct call *call, uint64_t start, uint64_t end)
{
    if (!ranges_count() || !os_lock())
        return;
    ranges_cut_out(call->notes.thread->thread_buffer, start, end);
    os_unlock();
}

static void detach_segment(const struct call *call, uint64_t start)
{
    if (!ranges_count() || !os_lock())
        return;
    const struct mapped_range *range = ranges_at(start);
    if (range && range->start == start)
        ranges_cut_out(call->notes.thread->thread_buffer, start, range->end);
    os_unlock();
}

// mremap may fail, so its range stays until we know. But once it has moved, another thread may map the old
// address first and cut our range out for us: the serial tells whether what is there is still ours.
static uint32_t serial_at(uint64_t address)
{
    const struct mapped_range *range = ranges_at(address);
    return range ? range->serial : 0;
}

static bool note_move(struct call *call, uint64_t start)
{
    if (!ranges_count() || !os_lock())
        return false;
    call->notes.serial = serial_at(start);
    os_unlock();
    return true;
}

bool mappings_before(struct call *call)
{
    uint64_t start = call->args[0], end = start + whole_pages(call->args[1]);
    bool valid = start % PAGE_BYTES == 0 && start < end && end <= ADDRESS_LIMIT;
    switch (call->hook->call) {
    case CALL_MMAP:
    case CALL_SBRK:
        return !is_heap(call);
    case CALL_SHMGET:
    case CALL_SHMAT:
        return true;
    case CALL_BRK:
        call->notes.start = config.settings.heap_end;
        return start && call->notes.start && !is_heap(call);
    case CALL_SHMDT:
        detach_segment(call, start);
        return false;
    case CALL_MPROTECT:
        return valid && ((int)call->args[2] == PROT_NONE ? ranges_count() : note_commit(call, start, end));
    case CALL_MUNMAP:
        if (valid)
            cut_out(call, start, end);
        return false;
    case CALL_MREMAP:
        return valid && note_move(call, start);
    default:
        return false;
    }
}

static uint32_t site_of_call(const struct call *call)
{
    return site_of(call->notes.thread, call_caller(call), SITE_MMAP) ?: sites_no_room(SITE_MMAP);
}

// In place of whatever was counted there, or with `only_new` not at all if its start is counted.
static void count(const struct call *call, uint64_t start, uint64_t end, bool only_new)
{
    struct thread_buffer *buffer = call->notes.thread->thread_buffer;
    uint32_t site = site_of_call(call);
    if (!os_lock())
        return;
    if (!only_new || !ranges_at(start)) {
        ranges_cut_out(buffer, start, end);
        ranges_add(buffer, start, end - start, site);
    }
    os_unlock();
}

static void count_break(const struct call *call, uint64_t before, uint64_t after)
{
    if (after > before)
        count(call, before, after, false);
    else if (after < before)
        cut_out(call, after, before);
}

static void count_move(const struct call *call)
{
    const uint64_t *args = call->notes.args;
    uint64_t end = call->result + whole_pages(args[2]);
    if (!call->notes.serial) {
        cut_out(call, call->result, end);
        return;
    }
    if (!(args[3] & MREMAP_DONTUNMAP) && os_lock()) {
        if (serial_at(args[0]) == call->notes.serial)
            ranges_cut_out(call->notes.thread->thread_buffer, args[0], args[0] + whole_pages(args[1]));
        os_unlock();
    }
    count(call, call->result, end, false);
}

// A call that finds an existing segment may name less than its size.
static void note_segment(int id, int key, uint64_t size, uint64_t flags)
{
    bool created = key == IPC_PRIVATE || (flags & IPC_CREAT && flags & IPC_EXCL);
    if (id < 0 || !created || !os_lock())
        return;
    state.segments[id % KNOWN_SEGMENTS] = (struct known_segment){(uint64_t)id + 1, whole_pages(size)};
    os_unlock();
}

static void count_segment(const struct call *call, uint32_t id)
{
    if (!os_lock())
        return;
    struct known_segment segment = state.segments[id % KNOWN_SEGMENTS];
    os_unlock();
    uint64_t size = segment.id_plus_one == id + 1ULL ? segment.size : whole_pages(os_segment_bytes(id));
    if (size)
        count(call, call->result, call->result + size, false);
    else
        budget_note(SHORTAGE_SEGMENT_SIZE);
}

void mappings_after(const struct call *call)
{
    const uint64_t *args = call->notes.args;
    enum hook_call kind = call->hook->call;
    uint64_t result = call->result;
    if (kind == CALL_SHMGET)
        note_segment((int)result, (int)args[0], args[1], args[2]);
    else if (kind == CALL_BRK || kind == CALL_MPROTECT ? (int)result != 0 : result == FAILED)
        return;
    else if (kind == CALL_SHMAT)
        count_segment(call, (uint32_t)args[0]);
    else if (kind == CALL_SBRK)
        count_break(call, result, result + args[0]);
    else if (kind == CALL_BRK)
        count_break(call, call->notes.start, args[0]);
    else if (kind == CALL_MREMAP)
        count_move(call);
    else if (kind == CALL_MPROTECT && (int)args[2] == PROT_NONE)
        cut_out(call, args[0], args[0] + whole_pages(args[1]));
    else if (kind == CALL_MPROTECT)
        count(call, call->notes.start, call->notes.end, true);
    else if (takes_memory(args[2], args[3]))
        count(call, result, result + whole_pages(args[1]), false);
    else
        cut_out(call, result, result + whole_pages(args[1]));
}
