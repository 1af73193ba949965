// Python frees most objects as their last reference goes. Only cycles wait for a collection, and only a net
// allocation of containers brings one on: a program that leaks strings may never collect.
#include "python/python.h"

#define GENERATIONS 3
#define YOUNG_NOISE 8     // containers that come and go in any loop
#define PROMOTION_NOISE 2 // containers that are in use at the moment of any collection
#define NEWEST 16         // containers that we look at in each older generation
#define LINK_FLAGS 3      // in the low bits of a container's links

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

// The last containers in the lists of the two older generations, the newest first.
struct promoted {
    struct tail {
        int count;
        uint64_t containers[NEWEST];
    } tails[GENERATIONS - 1];
};

struct watched_collector {
    bool searched;
    const struct python_layout *layout; // NULL for a version that we do not know
    uint64_t runtime;
    // The young generation since the latest collection, or our first reading.
    int32_t first_count, highest_count;
    int64_t first_ms, highest_ms;
    // As of the latest collection, or our first reading.
    uint64_t full_collections;
    struct promoted promoted;
    int above_peak;      // how much longer the older lists are than at `promoted_ms`; may be negative
    int64_t promoted_ms; // when a young collection last promoted containers; 0 if none has since a full one
    bool was_quiet;      // the last call of covered_old_objects() saw no promotion
};

static const struct slot_type collector_slot = {.size = sizeof(struct watched_collector)};

static struct watched_collector *watched_collector(struct target *target)
{
    struct watched_collector *watched = target_slot(target, &collector_slot);
    struct python python;
    if (!watched->searched && python_recognise(&target->modules, &python, ERROR_LOGGED)) {
        watched->layout = python.layout;
        watched->runtime = python.runtime;
    }
    watched->searched = true;
    return watched;
}

static bool count_in_records(const struct memory *memory, uint64_t address, uint64_t collections[GENERATIONS])
{
    uint64_t records[GENERATIONS][3];
    if (!memory_read(memory, address, records, sizeof records))
        return false;
    for (size_t generation = 0; generation < GENERATIONS; generation++)
        collections[generation] = records[generation][0];
    return true;
}

static bool count_in_rings(const struct memory *memory, uint64_t pointer, uint64_t collections[GENERATIONS])
{
    uint64_t address;
    if (!memory_read(memory, pointer, &address, sizeof address))
        return false;
    for (size_t generation = 0; generation < GENERATIONS; generation++) {
        size_t length = ring_lengths[generation];
        scoped_free struct ring_record *ring = xcalloc(length, sizeof *ring);
        if (!memory_read(memory, address, ring, length * sizeof *ring))
            return false;
        uint64_t latest = 0;
        for (size_t i = 0; i < length; i++)
            latest = MAX(latest, ring[i].collections);
        collections[generation] = latest;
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

static struct promoted read_promoted(const struct memory *memory, uint64_t young_address)
{
    struct promoted promoted = {0};
    for (size_t older = 0; older < GENERATIONS - 1; older++) {
        uint64_t head = young_address + (older + 1) * sizeof(struct generation), link = head;
        for (struct tail *tail = &promoted.tails[older]; tail->count < NEWEST;) {
            if (!memory_read(memory, link + offsetof(struct generation, previous), &link, sizeof link) ||
                (link &= ~(uint64_t)LINK_FLAGS) == head)
                break;
            tail->containers[tail->count++] = link;
        }
    }
    return promoted;
}

// Containers that were merely in use at a collection are promoted too, but they leave the list again. The
// oldest one that both tails have is the least likely to be a new one at the same address.
static int tail_growth(const struct tail *before, const struct tail *after)
{
    if (before->count < NEWEST && after->count < NEWEST)
        return after->count - before->count;
    for (int now = after->count - 1; now >= 0; now--)
        for (int then = 0; then < before->count; then++)
            if (after->containers[now] == before->containers[then])
                return now - then;
    return after->count;
}

// For the collections since the last call. A program that promotes nothing never has a full collection, and
// needs none: its young collections see all its new containers. Promotions during the warm-up are ignored.
// A pass of 3.14's incremental collector is no full collection: it ends with as much garbage as it began
// with.
static bool covered_old_objects(struct watched_collector *watched, struct promoted promoted,
                                uint64_t full_collections, int64_t now_ms)
{
    for (size_t older = 0; older < GENERATIONS - 1; older++)
        watched->above_peak += tail_growth(&watched->promoted.tails[older], &promoted.tails[older]);
    watched->above_peak = MAX(watched->above_peak, -NEWEST);
    bool was_full = full_collections != watched->full_collections;
    bool is_quiet = watched->above_peak <= PROMOTION_NOISE;
    // A collection that is under way shows its promotions before it is counted, and then seems to have none.
    bool stays_quiet = is_quiet && watched->was_quiet;
    watched->was_quiet = is_quiet || was_full;
    if (was_full || !is_quiet) {
        watched->promoted_ms = was_full ? 0 : now_ms;
        watched->above_peak = 0;
    }
    watched->promoted = promoted;
    watched->full_collections = full_collections;
    return was_full || (stays_quiet && 4 * watched->promoted_ms <= now_ms);
}

// What the layout's offsets for the collector are from; 0 if it cannot be read.
static uint64_t find_owner(const struct memory *memory, const struct watched_collector *watched)
{
    uint64_t interpreter = 0;
    if (!watched->layout || !memory_read(memory, watched->runtime + watched->layout->runtime_interpreters,
                                         &interpreter, sizeof interpreter))
        return 0;
    return interpreter && watched->layout->minor == 8 ? watched->runtime : interpreter;
}

// Debian 13 aligns the generations to 4 bytes. Elsewhere there is padding before them, which is 0.
static uint64_t find_young(const struct memory *memory, const struct python_layout *layout, uint64_t owner)
{
    uint32_t padding = 0;
    if (layout->gc_young == layout->gc_enabled + 3 * sizeof padding) // after `enabled` and `debug`
        memory_read(memory, owner + layout->gc_young - sizeof padding, &padding, sizeof padding);
    return owner + layout->gc_young - (padding ? sizeof padding : 0);
}

// Where the version is inferred, this confirms the layout: the generations are followed by their own address.
static bool points_back(const struct memory *memory, uint64_t young_address)
{
    uint64_t word = 0;
    memory_read(memory, young_address + GENERATIONS * sizeof(struct generation), &word, sizeof word);
    return word == young_address;
}

void python_read_collector(struct target *target, struct collector_state *state)
{
    const struct memory *memory = &target->modules.memory;
    struct watched_collector *watched = watched_collector(target);
    const struct python_layout *layout = watched->layout;
    uint64_t owner = find_owner(memory, watched), counts[GENERATIONS];
    uint64_t young_address = owner ? find_young(memory, layout, owner) : 0;
    int32_t enabled;
    struct generation generations[GENERATIONS];
    if (!owner || (layout->minor < 11 && !points_back(memory, young_address)) ||
        !memory_read(memory, owner + layout->gc_enabled, &enabled, sizeof enabled) ||
        !memory_read(memory, young_address, generations, sizeof generations) ||
        !(layout->minor >= 15 ? count_in_rings : count_in_records)(memory, owner + layout->gc_stats, counts))
        return;
    const struct generation young = generations[0];
    if ((enabled != 0 && enabled != 1) || !young.next || !young.previous || young.threshold < 0)
        return; // not the layout that we expect
    uint32_t collections = (uint32_t)(counts[0] + counts[1] + counts[2]);
    bool restart = !state->kind || state->collections != collections;
    int64_t now_ms = target->snapshot.elapsed_ms;
    if (!state->kind) {
        watched->promoted = read_promoted(memory, young_address);
        watched->full_collections = counts[2];
        state->old_collections = 0;
    } else if (restart) {
        state->old_collections +=
            covered_old_objects(watched, read_promoted(memory, young_address), counts[2], now_ms);
    }
    state->kind = COLLECTOR_OF_BLOCKS;
    state->collections = collections;
    state->collection_due =
        young_generation_fills(watched, young.count, restart, now_ms) && enabled && young.threshold;
}
