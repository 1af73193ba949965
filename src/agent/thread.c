#include "agent/thread.h"

#include "agent/fork.h"

#define WINDOW 32 // slots in which a thread may stand
#define SLOT_RESERVED 1
#define SUSPECTS 8 // records that a new thread checks for a dead owner

static struct thread_slot *slot_at(uint64_t pointer, uint32_t step)
{
    return &state.thread_slots[(thread_slot(pointer) + step) % (1U << THREAD_SLOT_BITS)];
}

// The slot in which `pointer` stands, or with `wanted` 0 one in which it could.
static struct thread_slot *search(uint64_t pointer, uint64_t wanted)
{
    for (uint32_t step = 0; step < WINDOW; step++)
        if (LOAD(slot_at(pointer, step)->pointer) == wanted)
            return slot_at(pointer, step);
    return NULL;
}

// The word at a thread pointer holds that pointer, for as long as the thread's stack exists. A stack
// that libc keeps for reuse passes its record to the next thread by itself.
static struct thread *take_over(uint64_t pointer)
{
    uint32_t count = LOAD(state.thread_count);
    for (uint32_t tries = 0; tries < SUSPECTS && tries < count; tries++) {
        uint16_t index = ADD(state.next_suspect, 1) % count % REGION_LANES_MAX + 1;
        struct thread *thread = &state.threads[index];
        uint64_t owner = LOAD(thread->pointer);
        if (!owner || LOAD(thread->busy) || os_probe(owner, (uint32_t)owner) == PROBE_EQUAL)
            continue;
        thread->stack_bytes = 0; // first: a signal handler may use the record as soon as it is ours
        if (SWAP_IF(thread->pointer, owner, pointer)) {
            struct thread_slot *slot = search(owner, owner);
            if (slot)
                STORE(slot->pointer, 0);
            return thread;
        }
    }
    return NULL;
}

static struct thread *create(uint64_t pointer)
{
    // The private count decides, so that a scribbled region cannot give two threads one record.
    uint32_t lane = region_claim(&state.thread_count, 0, 1, LAYOUT.lane_count, sizeof(struct lane));
    if (lane == UINT32_MAX)
        return NULL;
    for (uint32_t seen; (seen = LOAD(REGION->usage.lanes)) <= lane;)
        SWAP_IF(REGION->usage.lanes, seen, lane + 1);
    struct thread *thread = &state.threads[lane + 1];
    thread->lane = &REGION_ARRAY(struct lane, lanes)[lane];
    thread->random = mix(config.settings.seed + lane + 1);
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
    return thread;
}
