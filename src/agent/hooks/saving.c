#include "agent/hooks/saving.h"

#include "agent/fork.h"
#include "agent/hooks/allocator_calls.h"
#include "agent/hooks/loader.h"
#include "agent/hooks/mappings.h"
#include "agent/hooks/permits.h"
#include "agent/hooks/pools.h"
#include "agent/hooks/remapping.h"
#include "agent/thread.h"

#include <asm/unistd.h>

static enum hook_call kind_of(uint64_t number)
{
    return number == __NR_brk             ? CALL_BRK
           : number == __NR_madvise       ? CALL_MADVISE
           : number == __NR_pkey_mprotect ? CALL_PKEY_MPROTECT
           : number == __NR_mprotect      ? CALL_MPROTECT
           : number == __NR_mmap          ? CALL_MMAP
           : number == __NR_munmap        ? CALL_MUNMAP
           : number == __NR_mremap        ? CALL_MREMAP
                                          : CALL_NONE;
}

// These go on by a tail jump: syscall() has an argument on the stack, and may block for ever.
static void watch_system_call(struct call *call, uint64_t number, const uint64_t *args)
{
    if (!permits_at_risk(number, args)) {
        remapping_before(call, kind_of(number), args);
        return;
    }
    fork_settle(); // while it still may
    permits_review(number, args);
}

static bool count_before(struct call *call)
{
    enum hook_call kind = call->hook->call;
    if (kind >= CALL_BLOCK)
        return allocator_calls_before(call);
    return kind >= CALL_POOL_ALLOC ? pools_before(call) : mappings_before(call);
}

static void count_after(const struct call *call)
{
    if (call->hook->call >= CALL_BLOCK)
        allocator_calls_after(call);
    else if (call->hook->call == CALL_POOL_ALLOC)
        pools_after(call);
    else
        mappings_after(call);
}

bool saving_before(struct call *call)
{
    struct notes *notes = &call->notes;
    enum hook_call kind = call->hook->call;
    call->original = call->hook->original;
    if (!state.counting && !config.settings.family)
        return false;
    if (kind == CALL_SYSCALL || kind == CALL_PRCTL) {
        watch_system_call(call, kind == CALL_PRCTL ? __NR_prctl : call->args[0],
                          call->args + (kind == CALL_SYSCALL));
        return false;
    }
    notes->adds_pages = remapping_before(call, kind, call->args);
    if (kind == CALL_MADVISE)
        return false;
    struct thread *thread = thread_find();
    if (kind == CALL_LOADER && state.counting)
        loader_changed();
    if (kind == CALL_LOADER || !thread)
        return false;

    memcpy(notes->args, call->args, sizeof call->args);
    notes->thread = NULL;
    if (thread_is_nested(thread, call_caller(call)))
        return notes->adds_pages;
    notes->thread = thread;
    thread_enter(thread, call_caller(call).sp);
    notes->counts = count_before(call);
    if (notes->counts || notes->adds_pages)
        return true;
    thread_leave(thread);
    return false;
}

void saving_after(struct call *call)
{
    const struct notes *notes = &call->notes;
    if (notes->adds_pages)
        remapping_after(call);
    if (!notes->thread)
        return;
    notes->thread->in_pool = 0;
    if (notes->counts && LOAD(state.counting))
        count_after(call);
    thread_leave(notes->thread);
}
