// Where a process's resident memory is, in parts that add up to the kernel's RSS.
#pragma once

#include "allocators/heap.h"
#include "base/registry.h"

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

// How a plugin says where its runtime keeps its objects.
struct runtime_heap {
    // Appends nothing if the process does not run it. It only reads.
    void (*find)(struct space *space, range_list *ranges);
};

REGISTRY(runtime_heaps, struct runtime_heap);

// Without a `heap`, malloc's memory is in PART_ANONYMOUS.
void parts_measure(struct parts *parts, struct space *space, struct heap *heap);
