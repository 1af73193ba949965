#include "agent/saving.h"

#include "agent/known_pages.h"
#include "agent/mappings.h"
#include "agent/modules.h"
#include "agent/pools.h"
#include "agent/thread.h"

#include <linux/mman.h>

#define HEAP_BYTES_MAX (1ULL << 40)

// How many bytes, from its first argument on, the call may make unreadable.
static uint64_t bytes_at_risk(const struct call *call)
{
    switch (call->hook->call) {
    case CALL_BRK:
        return call->args[0] ? HEAP_BYTES_MAX : 0;
    case CALL_MPROTECT:
        return call->args[2] & PROT_READ ? 0 : call->args[1];
    case CALL_MMAP:
        return call->args[3] & MAP_FIXED ? call->args[1] : 0;
    case CALL_MUNMAP:
    case CALL_MREMAP:
        return call->args[1];
    default:
        return 0;
    }
}

static bool count_before(struct call *call)
{
    enum hook_call kind = call->hook->call;
    return kind >= CALL_POOL_ALLOC ? pools_before(call) : kind >= CALL_MMAP && mappings_before(call);
}

bool saving_before(struct call *call)
{
    struct notes *notes = &call->notes;
    call->original = call->hook->original;
    struct thread *thread = thread_find();
    if (!state.counting)
        return false;
    if (call->hook->call == CALL_LOADER) {
        modules_refresh();
        return false;
    }
    uint64_t at_risk = bytes_at_risk(call);
    notes->takes_pages = thread && at_risk;
    if (notes->takes_pages)
        pages_change_begin();
    pages_forget(call->args[0], call->args[0] + at_risk);
    notes->thread = NULL;
    if (!thread || thread_is_nested(thread, call_caller(call).sp))
        return notes->takes_pages;
    memcpy(notes->args, call->args, sizeof call->args);
    notes->thread = thread;
    thread_enter(thread, call_caller(call).sp);
    notes->counts = count_before(call);
    if (notes->counts || notes->takes_pages)
        return true;
    thread_leave(thread);
    return false;
}

void saving_after(struct call *call)
{
    const struct notes *notes = &call->notes;
    if (notes->takes_pages && LOAD(state.page_changes)) // it is 0 in a child that a signal handler forked
        pages_change_end();
    if (!notes->thread)
        return;
    notes->thread->in_pool = 0;
    if (notes->counts && LOAD(state.counting))
        (call->hook->call == CALL_POOL_ALLOC ? pools_after : mappings_after)(call);
    thread_leave(notes->thread);
}
