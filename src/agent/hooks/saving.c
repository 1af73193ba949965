#include "agent/hooks/saving.h"

#include "agent/fork.h"
#include "agent/hooks/allocator_calls.h"
#include "agent/hooks/limits.h"
#include "agent/hooks/loader.h"
#include "agent/hooks/mappings.h"
#include "agent/hooks/permits.h"
#include "agent/hooks/pools.h"
#include "agent/hooks/remapping.h"
#include "agent/stacks/known_pages.h"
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
static enum saving_next watch_system_call(struct call *call, enum hook_call kind)
{
    const uint64_t *args = call->args + (kind == CALL_SYSCALL);
    uint64_t number = kind == CALL_PRCTL       ? __NR_prctl
                      : kind == CALL_SETRLIMIT ? __NR_setrlimit
                      : kind == CALL_PRLIMIT   ? __NR_prlimit64
                                               : call->args[0];
    pages_note_stack((uint64_t)call); // an argument may point there
    if (permits_at_risk(number, args)) {
        fork_settle(); // while it still may
        permits_review(number, args);
        return SAVING_GO_ON;
    }
    remapping_before(call, kind_of(number), args);
    return limits_before(call, number, args) ? SAVING_WAIT : SAVING_GO_ON;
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

static bool needs_result(struct call *call, enum hook_call kind)
{
    struct notes *notes = &call->notes;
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

enum saving_next saving_before(struct call *call)
{
    enum hook_call kind = call->hook->call;
    call->original = call->hook->original;
    if (!state.counting && !config.settings.family)
        return SAVING_GO_ON;
    if (kind >= CALL_SYSCALL && kind <= CALL_PRLIMIT)
        return watch_system_call(call, kind);
    return needs_result(call, kind) ? SAVING_SEE_RESULT : SAVING_GO_ON;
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
