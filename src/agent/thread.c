#include "agent/thread.h"

#include "agent/budget.h"
#include "agent/fork.h"
#include "agent/stacks/known_pages.h"

#define STORE_SPINS 32
#define WINDOW 32 // how many slots are probed for one thread
#define SLOT_RESERVED 1

static struct thread_slot *slot_at(uint64_t pointer, uint32_t step)
{
    return &state.thread_slots[(thread_slot(pointer) + step) % (1U << THREAD_SLOT_BITS)];
}

// Probes the slots of `pointer` for one that holds `wanted`: `pointer` itself, or 0 for a free slot.
static struct thread_slot *search(uint64_t pointer, uint64_t wanted)
{
    for (uint32_t step = 0; step < WINDOW; step++)
        if (LOAD(slot_at(pointer, step)->pointer) == wanted)
            return slot_at(pointer, step);
    return NULL;
}

// A stack that libc keeps for reuse passes its record to the next thread by itself.
void threads_release(uint64_t start, uint64_t end)
{
    for (uint32_t i = 1; i <= LOAD(state.thread_count) && i <= IMAGE.thread_count; i++) {
        struct thread *thread = &state.threads[i];
        uint64_t owner = LOAD(thread->pointer);
        if (owner < start || owner >= end || owner <= THREAD_RELEASED)
            continue;
        struct thread_slot *slot = search(owner, owner);
        if (slot)
            STORE(slot->pointer, 0);
        thread->busy = thread->in_pool = thread->reading = 0;
        STORE(thread->pointer, THREAD_RELEASED);
        ADD(state.released_threads, 1);
    }
}

static struct thread *take_over(uint64_t pointer)
{
    for (uint32_t i = 1;
         LOAD(state.released_threads) && i <= LOAD(state.thread_count) && i <= IMAGE.thread_count; i++) {
        struct thread *thread = &state.threads[i];
        if (LOAD(thread->pointer) == THREAD_RELEASED && SWAP_IF(thread->pointer, THREAD_RELEASED, pointer)) {
            ADD(state.released_threads, -1);
            return thread;
        }
    }
    return NULL;
}

// The private count decides, so that a scribbled region cannot give two threads one thread buffer.
static struct thread_buffer *claim_thread_buffer(void)
{
    uint32_t buffer = region_claim(&state.thread_buffer_count, 0, 1, LAYOUT.thread_buffer_count,
                                   sizeof(struct thread_buffer), NEED_SPEED);
    if (buffer == UINT32_MAX)
        return NULL;
    for (uint32_t seen; (seen = LOAD(REGION->usage.thread_buffers)) <= buffer;)
        SWAP_IF(REGION->usage.thread_buffers, seen, buffer + 1);
    return &REGION_ARRAY(struct thread_buffer, thread_buffers)[buffer];
}

static struct thread *create(uint64_t pointer)
{
    uint32_t index =
        region_claim(&state.thread_count, 1, 1, IMAGE.thread_count + 1, sizeof(struct thread), NEED_COUNTING);
    if (index == UINT32_MAX && LOAD(state.thread_count) >= AGENT_THREADS_MAX)
        budget_note(SHORTAGE_THREADS);
    if (index == UINT32_MAX)
        return NULL;
    struct thread *thread = &state.threads[index];
    thread->thread_buffer = claim_thread_buffer();
    thread->random = mix(config.settings.seed + index);
    STORE(thread->pointer, pointer);
    return thread;
}

struct thread *thread_find(void)
{
    if (!LOAD(state.counting) && !fork_settle())
        return NULL;
    uint64_t pointer = os_thread_pointer();
    if (!pointer)
        return NULL;
    struct thread_slot *slot = search(pointer, pointer);
    if (slot)
        return slot->thread;
    slot = search(pointer, 0);
    if (!slot || !SWAP_IF(slot->pointer, 0, SLOT_RESERVED))
        return slot ? thread_find() : NULL;
    struct thread *thread = slot->thread = take_over(pointer) ?: create(pointer);
    STORE(slot->pointer, thread ? pointer : 0);
    page_readable(pointer); // so that we hear when its stack is unmapped
    return thread;
}

// On x86-64 a reader sets its flag with no fence, so the store is given time to arrive. One that does not
// finish is parked, as by a collector's signal, and is not waited for again.
void threads_await_readers(void)
{
    uint64_t self = os_thread_pointer();
    uint32_t count = LOAD(state.thread_count);
    for (unsigned spins = 0; count > 1 && spins < STORE_SPINS; spins++)
        cpu_relax();
    for (uint32_t i = 1; i <= count && i <= IMAGE.thread_count; i++) {
        struct thread *thread = &state.threads[i];
        if (LOAD(thread->reading) && LOAD(thread->pointer) != self && !os_await_zero(&thread->reading))
            STORE(thread->reading, 0);
    }
}
