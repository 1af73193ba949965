// Where a process's resident memory is, in parts that add up to the kernel's RSS.
#pragma once

#include "allocators/heap.h"

enum part {
    PART_MALLOC_USED,
    PART_MALLOC_FREE,
    PART_RUNTIME,
    PART_ANONYMOUS,
    PART_STACKS,
    PART_FILES,
    PART_SHARED,
    PART_AGENT,
    PARTS
};

struct parts {
    uint64_t bytes[PARTS];
    uint64_t trimmable_bytes; // of PART_MALLOC_FREE
    uint64_t hugetlb_bytes;   // which the kernel leaves out of RSS
    bool runtime;             // a runtime's heap was found
};

// Without a `heap`, malloc's memory is in PART_ANONYMOUS.
void parts_measure(struct parts *parts, struct space *space, struct heap *heap,
                   const range_list *runtime_heaps);
