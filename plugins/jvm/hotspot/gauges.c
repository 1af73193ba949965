#include "jvm/hotspot/gauges.h"

#include "jvm/hotspot/perfdata.h"

#include <string.h>

#define READ_ATTEMPTS 8

static void add(struct gauge *gauge, uint64_t address, bool negative)
{
    gauge->terms[gauge->count++] = (struct gauge_term){.address = address, .negative = negative};
}

static void add_counter(struct gauge *gauge, const struct perfdata *data, const char *suffix)
{
    scoped_free char *name = xasprintf("sun.gc.%s", suffix);
    add(gauge, perfdata_counter(data, name), false);
}

// The counter of a space that is filled by moving a pointer lags behind, so we take the pointers.
static void add_space(struct gauge *gauge, const struct hotspot *vm, uint64_t space, const char *types)
{
    add(gauge, space ? hotspot_address(vm, space, types, "_top") : 0, false);
    add(gauge, space ? hotspot_address(vm, space, types, "_bottom") : 0, true);
}

static uint64_t follow(const struct hotspot *vm, uint64_t object, const char *types, const char *name)
{
    return object ? hotspot_word(vm, object, types, name) : 0;
}

static void add_serial_spaces(struct gauge *used, const struct hotspot *vm)
{
    const char *heaps = "SerialHeap GenCollectedHeap", *spaces = "ContiguousSpace Space";
    uint64_t heap = hotspot_word(vm, 0, "Universe", "_collectedHeap");
    add_space(used, vm, follow(vm, follow(vm, heap, heaps, "_young_gen"), "DefNewGeneration", "_eden_space"),
              spaces);
    add_space(used, vm, follow(vm, follow(vm, heap, heaps, "_old_gen"), "TenuredGeneration", "_the_space"),
              spaces);
}

static void add_parallel_spaces(struct gauge *used, const struct hotspot *vm)
{
    uint64_t young = hotspot_word(vm, 0, "ParallelScavengeHeap", "_young_gen");
    uint64_t old = hotspot_word(vm, 0, "ParallelScavengeHeap", "_old_gen");
    add_space(used, vm, follow(vm, young, "PSYoungGen", "_eden_space"), "MutableSpace");
    add_space(used, vm, follow(vm, old, "PSOldGen", "_object_space"), "MutableSpace");
}

static void find_used(struct gauge *used, const struct hotspot *vm, const struct perfdata *data)
{
    add_counter(used, data, "generation.0.space.1.used");
    add_counter(used, data, "generation.0.space.2.used");
    if (hotspot_flag(vm, "UseSerialGC", false)) {
        add_serial_spaces(used, vm);
    } else if (hotspot_flag(vm, "UseParallelGC", false)) {
        add_parallel_spaces(used, vm);
    } else {
        add_counter(used, data, "generation.0.space.0.used");
        add_counter(used, data, "generation.1.space.0.used");
    }
}

// The agent dereferences these addresses unchecked, so drop a gauge if any of them is unreadable.
static void check(struct gauge *gauge, const struct memory *memory)
{
    for (unsigned i = 0; i < gauge->count; i++)
        if (!memory_read(memory, gauge->terms[i].address, &(uint64_t){0}, sizeof(uint64_t)))
            gauge->count = 0;
}

bool gauges_are_exact(const struct hotspot *vm)
{
    return hotspot_flag(vm, "UseG1GC", false) || hotspot_flag(vm, "UseSerialGC", false) ||
           hotspot_flag(vm, "UseParallelGC", false);
}

void gauges_find(struct gauge gauges[GAUGES], const struct hotspot *vm)
{
    memset(gauges, 0, GAUGES * sizeof *gauges);
    // The concurrent collectors count pauses, between which they free memory and change their counters.
    if (!gauges_are_exact(vm))
        return;
    scoped_perfdata struct perfdata data;
    perfdata_read(&data, vm);
    add_counter(&gauges[GAUGE_YOUNG_COLLECTIONS], &data, "collector.0.invocations");
    add_counter(&gauges[GAUGE_FULL_COLLECTIONS], &data, "collector.1.invocations");
    add_counter(&gauges[GAUGE_HEAP_BYTES], &data, "generation.0.capacity");
    add_counter(&gauges[GAUGE_HEAP_BYTES], &data, "generation.1.capacity");
    find_used(&gauges[GAUGE_USED_BYTES], vm, &data);
    for (unsigned i = 0; i < GAUGES; i++)
        check(&gauges[i], &vm->modules->memory);
}

bool gauge_read(const struct gauge *gauge, const struct memory *memory, uint64_t *sum)
{
    *sum = 0;
    for (unsigned i = 0; i < gauge->count; i++) {
        uint64_t word = 0;
        if (!memory_read(memory, gauge->terms[i].address, &word, sizeof word))
            return false;
        *sum += gauge->terms[i].negative ? -word : word;
    }
    return true;
}

// A collection moves space between the generations, so the heap's size is accepted only when two reads agree.
bool gauges_read(const struct gauge gauges[GAUGES], const struct memory *memory, struct reading *reading)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        uint64_t heap_bytes = 0;
        bool ok = gauge_read(&gauges[GAUGE_HEAP_BYTES], memory, &heap_bytes);
        for (unsigned i = 0; i < GAUGES; i++)
            ok &= gauge_read(&gauges[i], memory, &reading->of[i]);
        if (ok && heap_bytes == reading->of[GAUGE_HEAP_BYTES])
            return true;
    }
    return false;
}
