#include "heap/stacks.h"

#include "base/page.h"

#define DESCRIPTOR_ROOM (2 * PAGE_BYTES_MIN)

// A thread's descriptor starts with its own address, and somewhere holds its stack's start and size.
static uint64_t find_descriptor(struct space *space, const struct mapping *guard, uint64_t end)
{
    uint64_t words[DESCRIPTOR_ROOM / WORD], descriptor = 0, base = end - sizeof words;
    space_read(space, base, words, sizeof words);
    for (size_t i = 0; i + 1 < COUNT_OF(words); i++) {
        if (words[i] == base + i * WORD && words[i] % 64 == 0 && !descriptor)
            descriptor = words[i];
        if (descriptor && words[i] >= guard->start && words[i] < guard->end && words[i] + words[i + 1] == end)
            return descriptor;
    }
    return 0;
}

bool thread_stack_find(struct space *space, const struct mapping *mapping, struct thread_stack *stack)
{
    const struct mapping *guard = mapping - 1;
    if (mapping == space->smaps.maps.list.items || mapping->inode || !mapping->writable || guard->readable ||
        guard->end != mapping->start)
        return false;
    // Before Linux 6.7 a stack merges with what lies above it: try the usual sizes too.
    const uint64_t sizes[] = {mapping->end - mapping->start, 8 * MIB, 2 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        stack->range = (struct range){mapping->start, mapping->start + sizes[i]};
        if (sizes[i] >= DESCRIPTOR_ROOM && stack->range.end <= mapping->end &&
            (stack->descriptor = find_descriptor(space, guard, stack->range.end)))
            return true;
    }
    return false;
}
