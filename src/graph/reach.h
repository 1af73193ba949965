// Which blocks the roots reach. It marks while the pointers arrive, and so keeps far fewer than a whole graph
// (graph/graph.h) does.
#pragma once

#include "graph/bits.h"
#include "graph/links.h"

struct reach {
    uint32_t count;
    uint64_t *reached; // a bit for each block
    uint64_t *covered; // the same for those that a root or a lost block reaches
    struct links links;
    VEC(uint32_t) queue;
};

// Starts with `count` blocks. Add the roots next, then the pointers in order of their source block.
// reach_deinit() is safe on a zero-initialised struct.
void reach_reset(struct reach *reach, uint32_t count);
void reach_add_root(struct reach *reach, uint32_t block);
// A pointer_visitor (graph/pointers.h), whose sources are blocks.
void reach_add_pointers(void *reach, const uint64_t *sources, const uint32_t *targets, size_t count);
// Completes `reached`. It reads nothing more, so the process may run again by now.
void reach_mark(struct reach *reach);
// Fills `covered`, and drops the pointers.
void reach_classify_lost(struct reach *reach);
void reach_deinit(struct reach *reach);

static inline bool reach_is_lost(const struct reach *reach, uint32_t block)
{
    return !bit_is_set(reach->reached, block);
}

// Lost, and not reachable from another lost block. In a lost cycle, one block counts as directly lost.
static inline bool reach_is_lost_directly(const struct reach *reach, uint32_t block)
{
    return !bit_is_set(reach->covered, block);
}
