// Python frees most objects as their last reference goes. Only cycles wait for a collection, and only a net
// allocation of containers brings one on: a program that leaks strings may never collect.
#include "python/python.h"
#include "runtime/scripts.h"

#define GENERATIONS 3
#define YOUNG_NOISE 8 // containers that come and go in any loop

// The start of `struct gc_generation`.
struct generation {
    uint64_t next, previous;
    int32_t threshold, count;
};

// From 3.15 each generation has a ring of these, followed by a word. Before, it has one record of three
// words.
struct ring_record {
    uint64_t times[2], collections, rest[5];
};

static const size_t ring_lengths[GENERATIONS] = {11, 3, 3};

struct watched_collector {
    bool searched;
    const struct python_layout *layout; // NULL for a version that we do not know
    uint64_t first_interpreter;         // the address of the pointer
    // The young generation since the latest collection, or our first reading.
    int32_t first_count, highest_count;
    int64_t first_ms, highest_ms;
};

static const struct slot_type collector_slot = {.size = sizeof(struct watched_collector)};

static struct watched_collector *watched_collector(struct target *target)
{
    struct watched_collector *watched = target_slot(target, &collector_slot);
    struct python python;
    if (!watched->searched && python_recognise(&target->modules, &python, ERROR_LOGGED)) {
        watched->layout = python.layout;
        watched->first_interpreter =
            scripts_variable(python.module, "_PyRuntime") + python.layout->runtime_interpreters;
    }
    watched->searched = true;
    return watched;
}

static bool count_in_records(const struct memory *memory, uint64_t address, uint64_t *collections)
{
    uint64_t records[GENERATIONS][3];
    if (!memory_read(memory, address, records, sizeof records))
        return false;
    *collections = records[0][0] + records[1][0] + records[2][0];
    return true;
}

static bool count_in_rings(const struct memory *memory, uint64_t pointer, uint64_t *collections)
{
    uint64_t address;
    if (!memory_read(memory, pointer, &address, sizeof address))
        return false;
    *collections = 0;
    for (size_t generation = 0; generation < GENERATIONS; generation++) {
        size_t length = ring_lengths[generation];
        scoped_free struct ring_record *ring = xcalloc(length, sizeof *ring);
        if (!memory_read(memory, address, ring, length * sizeof *ring))
            return false;
        uint64_t latest = 0;
        for (size_t i = 0; i < length; i++)
            latest = MAX(latest, ring[i].collections);
        *collections += latest;
        address += length * sizeof *ring + sizeof(uint64_t);
    }
    return true;
}

// Whether the count has risen, and was still at it in the last quarter of the time that it has been watched.
static bool young_generation_fills(struct watched_collector *watched, int32_t count, bool restart,
                                   int64_t now_ms)
{
    if (restart) {
        watched->first_count = count;
        watched->first_ms = now_ms;
    }
    if (restart || count >= (int64_t)watched->highest_count + YOUNG_NOISE) {
        watched->highest_count = count;
        watched->highest_ms = now_ms;
    }
    return watched->highest_count > watched->first_count &&
           4 * (now_ms - watched->highest_ms) <= now_ms - watched->first_ms;
}

void python_read_collector(struct target *target, struct collector_state *state)
{
    const struct memory *memory = &target->modules.memory;
    struct watched_collector *watched = watched_collector(target);
    const struct python_layout *layout = watched->layout;
    uint64_t interpreter, collections;
    int32_t enabled;
    struct generation young;
    if (!layout || !memory_read(memory, watched->first_interpreter, &interpreter, sizeof interpreter) ||
        !memory_read(memory, interpreter + layout->gc_enabled, &enabled, sizeof enabled) ||
        !memory_read(memory, interpreter + layout->gc_young, &young, sizeof young) ||
        !(layout->minor >= 15 ? count_in_rings : count_in_records)(memory, interpreter + layout->gc_stats,
                                                                   &collections))
        return;
    if ((enabled != 0 && enabled != 1) || !young.next || !young.previous || young.threshold < 0)
        return; // not the layout that we expect
    bool restart = !state->kind || state->collections != (uint32_t)collections;
    state->kind = COLLECTOR_OF_BLOCKS;
    state->collections = (uint32_t)collections;
    state->collection_due =
        young_generation_fills(watched, young.count, restart, target->snapshot.elapsed_ms) && enabled &&
        young.threshold;
}
