#include "agent/call.h"

#include "agent/mappings.h"
#include "agent/modules.h"
#include "agent/pools.h"
#include "agent/thread.h"

bool call_before(struct call *call)
{
    enum hook_call kind = call->hook->call;
    call->original = call->hook->original;
    struct thread *thread = thread_find();
    if (!state.counting)
        return false;
    if (kind == CALL_LOADER) {
        modules_refresh();
        return false;
    }
    if (kind == CALL_MUNMAP || kind == CALL_MREMAP)
        os_forget_pages(call->args[0], call->args[0] + call->args[1]);
    if (!thread || thread_is_nested(thread, call_caller(call).sp))
        return false;
    memcpy(call->notes.args, call->args, sizeof call->args);
    call->notes.thread = thread;
    thread_enter(thread, call_caller(call).sp);
    if (kind >= CALL_POOL_ALLOC ? pools_before(call) : mappings_before(call))
        return true;
    thread_leave(thread);
    return false;
}

void call_after(struct call *call)
{
    call->notes.thread->in_pool = 0;
    if (LOAD(state.counting) && call->hook->call == CALL_POOL_ALLOC)
        pools_after(call);
    else if (LOAD(state.counting))
        mappings_after(call);
    thread_leave(call->notes.thread);
}
