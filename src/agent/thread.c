#include "agent/thread.h"

#include "agent/fork.h"

#define WINDOW 32  // slots in which a thread may stand
#define SUSPECTS 8 // records that a new thread checks for a dead owner

static uint16_t *slot_at(uint64_t pointer, uint32_t step)
{
    return &state.thread_slots[(thread_slot(pointer) + step) % (1U << THREAD_SLOT_BITS)];
}

static void unlist(uint64_t pointer, uint16_t index)
{
    for (uint32_t step = 0; step < WINDOW; step++)
        if (LOAD(*slot_at(pointer, step)) == index)
            STORE(*slot_at(pointer, step), 0);
}

// The word at a thread pointer holds that pointer, for as long as the thread's stack exists. A stack
// that libc keeps for reuse passes its record to the next thread by itself.
static uint16_t take_over(uint64_t pointer)
{
    uint32_t count = LOAD(state.thread_count);
    for (uint32_t tries = 0; tries < SUSPECTS && tries < count; tries++) {
        uint16_t index = ADD(state.next_suspect, 1) % count % REGION_LANES_MAX + 1;
        struct thread *thread = &state.threads[index];
        uint64_t owner = LOAD(thread->pointer);
        if (!owner || LOAD(thread->busy) || os_probe(owner, (uint32_t)owner) == PROBE_EQUAL)
            continue;
        if (SWAP_IF(thread->pointer, owner, pointer)) {
            unlist(owner, index);
            return index;
        }
    }
    return 0;
}

static uint16_t create(uint64_t pointer)
{
    // The private count decides, so that a scribbled region cannot give two threads one record.
    uint32_t lane = region_claim(&state.thread_count, 0, 1, LAYOUT.lane_count, sizeof(struct lane));
    if (lane == UINT32_MAX)
        return 0;
    for (uint32_t seen; (seen = LOAD(REGION->usage.lanes)) <= lane;)
        SWAP_IF(REGION->usage.lanes, seen, lane + 1);
    struct thread *thread = &state.threads[lane + 1];
    thread->lane = &REGION_ARRAY(struct lane, lanes)[lane];
    thread->random = mix(config.settings.seed + lane + 1);
    STORE(thread->pointer, pointer);
    return lane + 1;
}

struct thread *thread_find(void)
{
    if (!LOAD(state.counting) && !fork_settle())
        return NULL;
    uint64_t pointer = os_thread_pointer();
    if (!pointer)
        return NULL;
    bool room = false;
    for (uint32_t step = 0; step < WINDOW; step++) {
        uint16_t index = LOAD(*slot_at(pointer, step));
        if (state.threads[index].pointer == pointer)
            return &state.threads[index];
        room |= !index;
    }
    uint16_t index = room ? take_over(pointer) : 0;
    if (room && !index)
        index = create(pointer);
    for (uint32_t step = 0; index && step < WINDOW; step++)
        if (SWAP_IF(*slot_at(pointer, step), 0, index))
            return &state.threads[index];
    return NULL;
}
