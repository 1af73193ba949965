#include "jvm/hotspot/heap_range.h"

#include "arch/cpu.h"
#include "base/text.h"
#include "jvm/hotspot/hotspot.h"

// ZGC reserves no single range. It keeps the heap in a file, which its non-generational mode maps three
// times.
static bool find_heap_file(const struct space *space, range_list *ranges)
{
    size_t before = ranges->count;
    vec_each (mapping, &space->smaps.maps.list) {
        const char *name = text_basename(mapping->path);
        if (mapping->shared && (text_starts(name, "memfd:java_heap") || text_starts(name, "java_heap.")))
            vec_push(ranges, (struct range){mapping->start, mapping->end});
    }
    return ranges->count > before;
}

void hotspot_find_heap(struct space *space, range_list *ranges)
{
    if (!modules_named(space->modules, "libjvm.so") || find_heap_file(space, ranges))
        return;
    SCOPED(hotspot_deinit) struct hotspot vm;
    if (!hotspot_init(&vm, space->modules, ERROR_LOGGED))
        return;
    uint64_t heap = hotspot_word(&vm, 0, "Universe", "_collectedHeap");
    uint64_t region = heap ? hotspot_address(&vm, heap, "CollectedHeap", "_reserved") : 0;
    uint64_t start = region ? hotspot_word(&vm, region, "MemRegion", "_start") : 0;
    uint64_t words = start ? hotspot_word(&vm, region, "MemRegion", "_word_size") : 0;
    if (words && words < ADDRESS_LIMIT && start < ADDRESS_LIMIT)
        vec_push(ranges, (struct range){start, start + words * WORD});
}
