// Telling stale pointers from those that own. malloc does not clear a block, so padding and spare capacity
// keep the pointers of its earlier use, and one of them into a list would make the rest of the list shared.
#pragma once

#include "graph/graph.h"

// What the scan of the blocks saw. Zero-initialise it.
struct stale_survey {
    VEC(uint8_t) classes;  // by block
    VEC(uint32_t) offsets; // of each edge from a block to a block, in order
};

// For each block in turn.
void stale_note_block(struct stale_survey *survey, uint64_t size, bool is_text);
// For each edge between two blocks that the graph took.
static inline void stale_note_edge(struct stale_survey *survey, uint64_t offset)
{
    vec_push(&survey->offsets, (uint32_t)offset);
}

// On entry EDGE_WEAK is from pointer_strength(); on return it marks the pointers that are probably stale.
void stale_pointers_mark(struct stale_survey *survey, struct graph *graph);
void stale_survey_deinit(struct stale_survey *survey);
