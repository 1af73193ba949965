// Where a process's resident memory is, in parts that add up to the kernel's RSS.
#pragma once

#include "heap/scan.h"
#include "memory/part.h"

// The mapping that has most of a part. Neighbouring mappings of one file count as one.
struct part_mapping {
    uint64_t start, bytes;
    char path[256]; // untrusted; "" if it has none
};

struct parts {
    uint64_t bytes[PARTS];
    struct part_mapping largest[PARTS];
    bool claimed[PARTS]; // by a runtime
    size_t stacks;
    uint64_t trimmable_bytes; // of PART_MALLOC_FREE
    uint64_t hugetlb_bytes;   // which the kernel leaves out of RSS
    bool runtime;             // a runtime's heap was found
};

// Reads `scan->live`. Unless the heaps were `walked`, malloc's memory is in PART_ANONYMOUS.
void parts_measure(struct parts *parts, struct heap_scan *scan, bool walked,
                   const part_claim_list *of_runtimes);
