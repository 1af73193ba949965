#include "agent/abandoned.h"

#include "agent/os.h"
#include "agent/stacks/known_pages.h"
#include "agent/stacks/unwind.h"

#define THREAD_STACK_BYTES_MAX (64 << 20)

// A hook that is still running has a return address into the agent just below its mark. One that was
// abandoned has it too, until something overwrites that part of the stack.
static bool has_return_to_agent(uint64_t mark)
{
    for (uint64_t slot = mark - 8; slot >= mark - HOOK_FRAME_BYTES; slot -= 8)
        if (!page_readable(slot) || agent_holds_code(cpu_return_address(*(const volatile uint64_t *)slot)))
            return true;
    return false;
}

// Whether both lie on the stack that the thread began with, and not on a coroutine's or a signal handler's. A
// thread's pointer is at the top of its stack, with a guard page at the bottom.
static bool share_own_stack(const struct thread *thread, uint64_t low, uint64_t high)
{
    if (low >= config.settings.stack_floor)
        return config.settings.stack_floor != 0;
    return high < thread->pointer && thread->pointer - low < THREAD_STACK_BYTES_MAX &&
           pages_readable(low, thread->pointer - low);
}

static bool is_abandoned(struct thread *thread, struct caller caller)
{
    uint64_t mark = thread->busy;
    if (caller.sp - mark < HOOK_FRAME_BYTES) // our own frames lie over the marked call's
        return true;
    enum stack_finding finding = unwind_search(caller, mark);
    if (finding == FOUND_AGENT) {
        thread->nested_calls[1] = thread->nested_calls[0];
        thread->nested_calls[0] = abandoned_call_key(thread, caller);
    }
    if (finding != FOUND_NEITHER)
        return finding == FOUND_ADDRESS;
    return (mark < caller.sp && share_own_stack(thread, mark, caller.sp)) || !has_return_to_agent(mark);
}

bool abandoned_recover(struct thread *thread, struct caller caller)
{
    uint32_t was_reading = thread->reading;
    thread_begin_reading(thread);
    bool abandoned = is_abandoned(thread, caller);
    STORE(thread->reading, abandoned ? 0 : was_reading);
    if (!abandoned)
        return false;
    if (!thread->in_pool) { // it may have left in the middle of our own code
        thread->spare_slot = 0;
        ADD(config.settings.stack_cache_generation, 1);
        if (LOAD(state.lock_holder) == thread->pointer)
            os_unlock();
    }
    thread->in_pool = 0;
    thread->busy = 0;
    return true;
}
