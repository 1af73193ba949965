#include "jvm/hotspot/floor.h"

#include "base/checked.h"
#include "jvm/hotspot/gauges.h"
#include "jvm/hotspot/perfdata.h"

#define FIGURE_MAX (1ULL << 48)
#define FULL_PERCENT 98

// Each collector has only some of the counters.
static void add_if_kept(struct gauge *gauge, const struct perfdata *data, const char *suffix)
{
    scoped_free char *name = xasprintf("sun.gc.%s", suffix);
    uint64_t address = perfdata_counter(data, name);
    if (address)
        gauge->terms[gauge->count++] = (struct gauge_term){.address = address};
}

static int64_t figure_at(const struct memory *memory, uint64_t address)
{
    uint64_t value = 0;
    return memory_read(memory, address, &value, sizeof value) && value && value < FIGURE_MAX ? (int64_t)value
                                                                                             : UNKNOWN;
}

void floor_gauges_find(struct floor_gauges *gauges, const struct hotspot *vm)
{
    scoped_perfdata struct perfdata data;
    perfdata_read(&data, vm);
    const struct memory *memory = &vm->modules->memory;
    *gauges = (struct floor_gauges){
        .limit_bytes = figure_at(memory, hotspot_flag_address(vm, "MaxHeapSize")),
        .old_limit_bytes = figure_at(memory, perfdata_counter(&data, "sun.gc.generation.1.maxCapacity")),
        .fulls_finished = UNKNOWN,
    };
    // The concurrent collectors update their counters before they have freed the garbage.
    gauges->has_floor = gauges_are_exact(vm);
    // Collector 0 is the young one, 1 the full one, and 2 counts the pauses of concurrent cycles.
    add_if_kept(&gauges->young_collections, &data, "collector.0.invocations");
    add_if_kept(&gauges->full_collections, &data, "collector.1.invocations");
    add_if_kept(&gauges->cycle_pauses, &data, "collector.2.invocations");
    add_if_kept(&gauges->full_in_progress, &data, "collector.1.lastEntryTime");
    add_if_kept(&gauges->full_in_progress, &data, "collector.1.lastExitTime");
    gauges->full_in_progress.terms[1].negative = true;
    add_if_kept(&gauges->floor, &data, "generation.0.space.1.used");
    add_if_kept(&gauges->floor, &data, "generation.0.space.2.used");
    add_if_kept(&gauges->floor, &data, "generation.1.space.0.used");
    add_if_kept(&gauges->eden, &data, "generation.0.space.0.used");
    add_if_kept(&gauges->old, &data, "generation.1.space.0.used");
    add_if_kept(&gauges->committed, &data, "generation.0.capacity");
    add_if_kept(&gauges->committed, &data, "generation.1.capacity");
}

static int64_t figure_of(const struct gauge *gauge, const struct memory *memory)
{
    uint64_t sum;
    return gauge->count && gauge_read(gauge, memory, &sum) && sum < FIGURE_MAX ? (int64_t)sum : UNKNOWN;
}

// Survivors that do not fit there stay in eden, whose counter does not tell them from garbage.
static bool old_generation_is_full(const struct floor_gauges *gauges, const struct memory *memory)
{
    return gauges->old_limit_bytes > 0 &&
           figure_of(&gauges->old, memory) >= gauges->old_limit_bytes / 100 * FULL_PERCENT;
}

// The VM updates the sizes of its spaces just after a full collection's end, so that collection is counted
// one reading later.
static void count_collections(struct floor_gauges *gauges, const struct memory *memory,
                              struct collector_state *state)
{
    int64_t young = figure_of(&gauges->young_collections, memory),
            fulls = figure_of(&gauges->full_collections, memory),
            pauses = MAX(0, figure_of(&gauges->cycle_pauses, memory));
    if (!gauges->has_floor || young == UNKNOWN || fulls == UNKNOWN) {
        state->collections = state->old_collections = UNKNOWN;
        return;
    }
    int64_t finished = MAX(0, fulls - (figure_of(&gauges->full_in_progress, memory) > 0));
    int64_t counted = gauges->fulls_finished == UNKNOWN ? finished : gauges->fulls_finished;
    // G1 frees what a concurrent cycle has found in the mixed collections that follow.
    if (pauses != gauges->cycle_pauses_counted || counted != gauges->fulls_counted)
        state->collection_due = pauses != gauges->cycle_pauses_counted;
    gauges->fulls_finished = finished;
    gauges->fulls_counted = counted;
    gauges->cycle_pauses_counted = pauses;
    state->old_collections = counted + pauses;
    state->collections = young + state->old_collections;
}

void floor_gauges_read(struct floor_gauges *gauges, const struct memory *memory,
                       struct collector_state *state)
{
    int64_t floor_bytes = figure_of(&gauges->floor, memory), eden_bytes = figure_of(&gauges->eden, memory);
    if (gauges->floor.count && floor_bytes == UNKNOWN) // the process is ending
        return;
    *state = (struct collector_state){
        .kind = COLLECTOR_OF_HEAP,
        .collection_due = state->collection_due,
        .floor_bytes = gauges->has_floor && !old_generation_is_full(gauges, memory) ? floor_bytes : UNKNOWN,
        .used_bytes = checked_add(floor_bytes, MAX(0, eden_bytes)),
        .committed_bytes = figure_of(&gauges->committed, memory),
        .limit_bytes = gauges->limit_bytes,
        .growth_percent = UNKNOWN,
    };
    count_collections(gauges, memory, state);
}
