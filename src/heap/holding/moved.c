#include "heap/holding/moved.h"

#include "base/progress.h"
#include "graph/bits.h"
#include "graph/pointers.h"

#include <sys/param.h>

#define UNREACHED_SHARE 100 // less than one such part of the heap is not worth another reading

struct rereading {
    struct newcomers *newcomers;
    struct graph *graph;
    uint64_t *reached; // a bit for each node
    uint64_t *reread;  // for each block
    struct pointers pointers;
    uint32_t variable; // being read, or NO_NODE for a block
    struct loose_pointers found;
};

static void rereading_deinit(struct rereading *rereading)
{
    free(rereading->reached);
    free(rereading->reread);
    vec_deinit(&rereading->found.list);
}

static void mark_reached(struct rereading *rereading, enum root_rank last_rank)
{
    struct graph *graph = rereading->graph;
    free(rereading->reached);
    rereading->reached = bits_create(graph_count(graph));
    scoped_vec VEC(uint32_t) pending = {0};
    for (enum root_rank rank = 0; rank <= last_rank; rank++)
        vec_each (root, &graph->roots[rank])
            vec_push(&pending, *root);
    while (pending.count) {
        uint32_t node = pending.items[--pending.count];
        graph_each_edge (edge, graph, node) {
            if (!bit_is_set(rereading->reached, edge_target(*edge)))
                vec_push(&pending, edge_target(*edge));
            bit_set(rereading->reached, edge_target(*edge));
        }
    }
}

static bool much_is_unreached(const struct rereading *rereading)
{
    uint64_t total = 0, unreached = 0;
    for (uint32_t block = 0; block < rereading->graph->block_count; block++) {
        uint64_t bytes =
            bit_is_set(rereading->newcomers->stayed, block) ? graph_size(rereading->graph, block) : 0;
        total += bytes;
        unreached += bit_is_set(rereading->reached, block) ? 0 : bytes;
    }
    return unreached > total / UNREACHED_SHARE;
}

// The source of a pointer is its address.
static void keep_new_pointers(void *context, const uint64_t *sources, const uint32_t *targets, size_t count)
{
    struct rereading *rereading = context;
    const struct newcomers *newcomers = rereading->newcomers;
    for (size_t i = 0; i < count; i++) {
        uint64_t address = rereading->pointers.addresses[i];
        bool is_old = targets[i] != NO_BLOCK && bit_is_set(newcomers->stayed, targets[i]);
        const struct range *block = is_old ? NULL : range_find(&newcomers->blocks, address);
        if (is_old ? !bit_is_set(rereading->reached, targets[i])
                   : block && !newcomers->nodes[block - newcomers->blocks.items])
            loose_pointers_add(&rereading->found,
                               (struct loose_pointer){address, sources[i], rereading->variable});
    }
}

static void sift_words(void *pointers, uint64_t address, const uint64_t *words, size_t count)
{
    pointers_sift(pointers, address, words, count, address, WORD);
}

static void reread(struct rereading *rereading, struct range range)
{
    space_scan(rereading->newcomers->scan.space,
               (struct range){round_down(range.start, WORD), round_up(range.end, WORD)}, sift_words,
               &rereading->pointers);
}

// Below a stack's first pointer is what calls that have returned left behind.
static void reread_roots(struct rereading *rereading, const origin_list *origins, enum root_rank rank)
{
    vec_each (root, &rereading->graph->roots[rank]) {
        const struct origin *origin = &origins->items[graph_variable(rereading->graph, *root)->detail - 1];
        rereading->variable = *root;
        reread(rereading, (struct range){rank == RANK_STACK ? origin->first.where : origin->range.start,
                                         origin->range.end});
        pointers_flush(&rereading->pointers);
    }
}

static void reread_blocks(struct rereading *rereading)
{
    const struct graph *graph = rereading->graph;
    rereading->variable = NO_NODE;
    for (uint32_t block = 0; block < graph->block_count; block++) {
        if (block % BLOCKS_A_STEP == 0 && !scan_step("following moved pointers", block, graph->block_count))
            break;
        if (!bit_is_set(rereading->reached, block) || !bit_is_set(rereading->newcomers->stayed, block) ||
            bit_is_set(rereading->reread, block))
            continue;
        bit_set(rereading->reread, block);
        reread(rereading, blocks_range(graph->blocks, block));
    }
    pointers_flush(&rereading->pointers);
}

bool moved_pointers_add(struct newcomers *newcomers, const struct fields *fields, const origin_list *origins,
                        struct error *err)
{
    struct graph *graph = newcomers->graph;
    SCOPED(rereading_deinit)
    struct rereading rereading = {
        .newcomers = newcomers,
        .graph = graph,
        .reread = bits_create(graph->block_count),
        .pointers = {.blocks = graph->blocks, .visit = keep_new_pointers, .context = &rereading},
        .found = {.limit = graph->block_count}};
    for (enum root_rank rank = RANK_VARIABLE; rank <= RANK_STACK; rank++) {
        mark_reached(&rereading, rank);
        if (!much_is_unreached(&rereading))
            break;
        rereading.found.list.count = 0;
        reread_roots(&rereading, origins, rank);
        reread_blocks(&rereading);
        loose_pointers_place(&rereading.found, graph->blocks, fields);
        vec_each (pointer, &rereading.found.list)
            newcomers_link(newcomers, pointer->node, pointer->address);
        newcomers_read(newcomers);
        newcomers->saw_change |= rereading.found.list.count > 0;
        if (progress_cancelled() || !graph_finish(graph, err))
            return false;
    }
    return true;
}
