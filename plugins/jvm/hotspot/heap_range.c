#include "jvm/hotspot/heap_range.h"

#include "arch/cpu.h"
#include "jvm/hotspot/hotspot.h"

void hotspot_find_heap(struct space *space, range_list *ranges)
{
    if (!modules_named(space->modules, "libjvm.so"))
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
