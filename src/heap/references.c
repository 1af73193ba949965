#include "heap/references.h"

#include "graph/pointers.h"

struct pass {
    struct pointers pointers;
    uint32_t block; // the one being read
};

static void read_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct pass *pass = context;
    pointers_sift(&pass->pointers, address, words, count, pass->block, 0);
}

static void reach_from_root(void *graph, struct root root, uint32_t block)
{
    (void)root;
    graph_add_root(graph, block);
}

bool references_read(struct graph *graph, struct heap_scan *scan, struct error *err)
{
    const struct blocks *blocks = &scan->heap.blocks;
    struct pass pass = {.pointers = {.blocks = blocks, .visit = graph_add_pointers, .context = graph}};
    graph_reset(graph, blocks_count(blocks));
    if (!roots_each(scan, reach_from_root, graph))
        return false;
    for (; pass.block < graph->count; pass.block++) {
        if ((pass.block % BLOCKS_A_STEP == 0 && !scan_step("following pointers", pass.block, graph->count)) ||
            !space_scan(scan->space, blocks_range(blocks, pass.block), read_words, &pass))
            return false;
    }
    pointers_flush(&pass.pointers);
    return !links_are_full(&graph->links) || error_set(err, "its blocks hold more than 2 billion pointers");
}
