// A stack's guard is either an inaccessible mapping below it or, since glibc 2.42 on Linux 6.13, part of the
// same mapping (MADV_GUARD_INSTALL). The kernel then merges neighbouring stacks into one mapping.
#include "heap/stacks.h"

#include "arch/cpu.h"
#include "base/page.h"

#include <string.h>

#define DESCRIPTOR_ROOM ((CPU_TLS_IS_ABOVE ? 16 : 2) * PAGE_BYTES_MIN)
#define DESCRIPTOR_ALIGN (CPU_TLS_IS_ABOVE ? 32 : 64) // of the first word in glibc's that points to itself
#define MUSL_STACK_WORD 9 // where musl's descriptor, which is not aligned, has the start of its stack

struct search {
    struct space *space;
    struct range rest;    // the part of a mapping that no stack has been found in
    uint64_t guard_start; // of an inaccessible mapping right below; else the mapping's own start
    thread_stack_list *stacks;
};

// A thread's descriptor starts with its own address, and further on holds the start and size of its stack and
// the size of the guard.
static const struct thread_stack *add_stack_ending_at(struct search *search, uint64_t end)
{
    if (end > search->rest.end || end < search->rest.start + 2 * PAGE_BYTES_MIN)
        return NULL;
    uint64_t words[DESCRIPTOR_ROOM / WORD],
        descriptor = 0, size = MIN(sizeof words, end - search->rest.start), base = end - size;
    space_read(search->space, base, words, size);
    for (size_t i = 0; i + 2 < size / WORD; i++) {
        uint64_t start = words[i], guard_bytes = words[i + 2];
        if (!descriptor && start == base + i * WORD && start % DESCRIPTOR_ALIGN == 0)
            descriptor = start;
        uint64_t musl = base + (i - MUSL_STACK_WORD) * WORD;
        if (i >= MUSL_STACK_WORD && words[i - MUSL_STACK_WORD] == musl && start + words[i + 1] == end)
            descriptor = musl;
        if (descriptor && start >= search->guard_start && start < descriptor && start + words[i + 1] == end)
            return vec_push(search->stacks,
                            (struct thread_stack){.range = {MAX(start, search->rest.start), end},
                                                  .descriptor = descriptor,
                                                  .guarded = start < search->rest.start || guard_bytes});
    }
    return NULL;
}

static const struct thread_stack *add_stack_of_usual_size(struct search *search)
{
    const uint64_t page = search->space->page_bytes;
    const uint64_t sizes[] = {8 * MIB, 2 * MIB, 8 * MIB + page, 2 * MIB + page};
    const struct thread_stack *stack = NULL;
    for (size_t i = 0; !stack && i < COUNT_OF(sizes); i++)
        stack = add_stack_ending_at(search, search->rest.start + sizes[i]);
    return stack;
}

// Before Linux 6.7 a stack also merges with other memory above it, which hides its end.
static void search_mapping(struct search *search)
{
    for (const struct thread_stack *stack; (stack = add_stack_ending_at(search, search->rest.end));)
        search->rest.end = stack->range.start;
    for (const struct thread_stack *stack; (stack = add_stack_of_usual_size(search));)
        search->guard_start = search->rest.start = stack->range.end;
}

void thread_stacks_find(struct space *space, thread_stack_list *stacks)
{
    vec_each (mapping, &space->smaps.maps.list) {
        struct range range = {mapping->start, mapping->end};
        const struct mapping *below = mapping == space->smaps.maps.list.items ? mapping : mapping - 1;
        bool has_guard = !below->readable && below->end == mapping->start;
        if (strcmp(mapping->path, "[stack]") == 0)
            vec_push(stacks, (struct thread_stack){.range = range});
        else if (!mapping->inode && mapping->writable &&
                 !mapping_usage_is_empty(smaps_usage(&space->smaps, mapping)))
            search_mapping(&(struct search){space, range, has_guard ? below->start : range.start, stacks});
    }
    vec_sort(stacks, range_compare);
}
