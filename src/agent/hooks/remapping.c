#include "agent/hooks/remapping.h"

#include "agent/stacks/known_pages.h"
#include "agent/stacks/script.h"
#include "agent/thread.h"

#include <linux/mman.h>

#define MADVISE_GUARD_INSTALL 102 // Linux 6.13

// As pages_remove().
static bool take_away(uint64_t start, uint64_t end)
{
    bool was_used = pages_remove(start, start < end ? (end + PAGE_BYTES - 1) & -PAGE_BYTES : end);
    if (was_used || (start < end && script_is_ending()))
        threads_await_readers();
    return was_used;
}

static void unmap(uint64_t start, uint64_t size)
{
    if (start % PAGE_BYTES == 0 && take_away(start, start + size))
        threads_release(start, start + size);
}

bool remapping_before(struct call *call, enum hook_call kind, const uint64_t *args)
{
    uint64_t start = args[0], size = args[1];
    switch (kind) {
    case CALL_BRK:
        if (start)
            take_away((start + PAGE_BYTES - 1) & -PAGE_BYTES, config.settings.heap_end);
        return start != 0;
    case CALL_MADVISE: // a followed child inherits the table
        if ((int)args[2] == MADVISE_GUARD_INSTALL ||
            ((int)args[2] == MADV_DONTFORK && config.settings.family))
            take_away(start, start + size);
        return false;
    case CALL_PKEY_MPROTECT: // what a thread may read then changes with no call
        take_away(start, start + size);
        return false;
    case CALL_MPROTECT:
        if (!(args[2] & PROT_READ))
            take_away(start, start + size);
        return args[2] & PROT_READ;
    case CALL_MMAP: // a page of a file can lie beyond its end
        if (args[3] & MAP_FIXED)
            take_away(start, start + size);
        return args[2] & PROT_READ && args[3] & MAP_ANONYMOUS;
    case CALL_MUNMAP:
        unmap(start, size);
        return false;
    case CALL_MREMAP:
        call->notes.was_readable = readable_test(&config.settings.readable, start, false);
        take_away(start, start + size);
        if (args[3] & MREMAP_FIXED)
            take_away(args[4], args[4] + args[2]);
        return call->notes.was_readable;
    default:
        return false;
    }
}

void remapping_after(const struct call *call)
{
    const uint64_t *args = call->notes.args;
    enum hook_call kind = call->hook->call;
    bool failed = kind < CALL_MMAP ? (int)call->result != 0 : call->result == (uint64_t)-1;
    if (kind == CALL_MREMAP && failed)
        pages_add(args[0], args[0] + args[1]);
    if (failed)
        return;
    if (kind == CALL_BRK) {
        pages_add(config.settings.heap_end ?: args[0], args[0]);
        config.settings.heap_end = args[0];
    } else if (kind == CALL_MPROTECT) {
        pages_add(args[0], args[0] + args[1]);
    } else {
        pages_add(call->result, call->result + args[kind == CALL_MREMAP ? 2 : 1]);
    }
}
