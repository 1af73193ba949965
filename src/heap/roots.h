// Everything outside the heap that can keep a block alive.
#pragma once

#include "heap/scan.h"

enum root_kind {
    ROOT_MEMORY,    // `where` is an address
    ROOT_REGISTER,  // `where` is a thread's id
    ROOT_EPOLL,     // `where` is the descriptor in which the kernel keeps the pointer
    ROOT_ALLOCATOR, // the block is the allocator's own
};

struct root {
    enum root_kind kind;
    uint64_t where;
    uint64_t word; // the pointer
};

// `block` is NO_BLOCK for a word in memory that only points near the blocks.
typedef void root_visitor(void *context, struct root root, uint32_t block);

// Visits each pointer to a block from registers, live stacks, TLS, data, and any other memory that the
// process has written, apart from malloc's and meminspect's. False if
// cancelled.
bool roots_each(struct heap_scan *scan, root_visitor *visit, void *context);

// A new string: "stack of thread 42", "variable cache+0x8 (libfoo.so)".
char *root_describe(struct heap_scan *scan, struct root root);
