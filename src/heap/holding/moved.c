#include "heap/holding/moved.h"

#include "base/progress.h"
#include "graph/bits.h"
#include "graph/pointers.h"

#include <sys/param.h>

#define UNREACHED_SHARE 100 // less than one such part of the heap is not worth another reading
#define READINGS_MAX 4

struct rereading {
    struct newcomers *newcomers;
    struct graph *graph;
    const struct fields *fields;
    const origin_list *origins;
    uint64_t *reached; // a bit for each node
    struct pointers pointers;
    uint32_t variable; // being read, or NO_NODE for blocks
    uint32_t block;    // of the last pointer
    uint32_t source;   // its node
    uint64_t *known;   // a bit for each node that `source` has an edge to
};

static uint64_t *mark_reached(const struct graph *graph, enum root_rank last_rank)
{
    uint64_t *reached = bits_create(graph_count(graph));
    scoped_vec VEC(uint32_t) pending = {0};
    for (enum root_rank rank = 0; rank <= last_rank; rank++)
        vec_each (root, &graph->roots[rank])
            vec_push(&pending, *root);
    while (pending.count) {
        uint32_t node = pending.items[--pending.count];
        graph_each_edge (edge, graph, node) {
            if (!bit_is_set(reached, edge_target(*edge)))
                vec_push(&pending, edge_target(*edge));
            bit_set(reached, edge_target(*edge));
        }
    }
    return reached;
}

// In parts of the heap, rounded down.
static uint64_t count_unreached(const struct rereading *rereading, const uint64_t *reached)
{
    uint64_t total = 1, unreached = 0;
    for (uint32_t block = 0; block < rereading->graph->block_count; block++) {
        uint64_t bytes =
            bit_is_set(rereading->newcomers->stayed, block) ? graph_size(rereading->graph, block) : 0;
        total += bytes;
        unreached += bit_is_set(reached, block) ? 0 : bytes;
    }
    return unreached * UNREACHED_SHARE / total;
}

static void change_source(struct rereading *rereading, uint32_t source)
{
    if (rereading->source != NO_NODE)
        graph_each_edge (edge, rereading->graph, rereading->source)
            bit_clear(rereading->known, edge_target(*edge));
    rereading->source = source;
    if (source != NO_NODE)
        graph_each_edge (edge, rereading->graph, source)
            bit_set(rereading->known, edge_target(*edge));
}

// Addresses come in rising order.
static uint32_t source_at(struct rereading *rereading, uint64_t where)
{
    const struct graph *graph = rereading->graph;
    uint32_t whole = rereading->variable;
    if (whole == NO_NODE) {
        while (rereading->block + 1 < graph->block_count &&
               blocks_address(graph->blocks, rereading->block + 1) <= where)
            rereading->block++;
        whole = rereading->block;
    }
    return fields_find(rereading->fields, where, whole);
}

// The source of a pointer is its address.
static void keep_new_pointers(void *context, const uint64_t *sources, const uint32_t *targets, size_t count)
{
    struct rereading *rereading = context;
    struct newcomers *newcomers = rereading->newcomers;
    for (size_t i = 0; i < count; i++) {
        uint64_t address = rereading->pointers.addresses[i];
        bool is_old = targets[i] != NO_BLOCK && bit_is_set(newcomers->stayed, targets[i]);
        uint32_t to = is_old ? targets[i] : newcomers_find(newcomers, address);
        if (to != NO_NODE && bit_is_set(rereading->reached, to))
            continue;
        uint32_t source = source_at(rereading, sources[i]);
        if (source != rereading->source)
            change_source(rereading, source);
        if (to == NO_NODE || (to != source && !bit_is_set(rereading->known, to))) {
            loose_pointers_add(&newcomers->loose, (struct loose_pointer){address, sources[i], source});
            newcomers->saw_change |= to != NO_NODE;
        }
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
static void reread_roots(struct rereading *rereading, enum root_rank rank)
{
    vec_each (root, &rereading->graph->roots[rank]) {
        const struct origin *origin =
            &rereading->origins->items[graph_variable(rereading->graph, *root)->detail - 1];
        rereading->variable = *root;
        reread(rereading, (struct range){rank == RANK_STACK ? origin->first.where : origin->range.start,
                                         origin->range.end});
        pointers_flush(&rereading->pointers);
    }
}

// Those that nothing reaches too: a block that was read before it was filled in cuts off what is behind it.
static void reread_blocks(struct rereading *rereading)
{
    const struct graph *graph = rereading->graph;
    rereading->variable = NO_NODE;
    rereading->block = 0;
    for (uint32_t block = 0; block < graph->block_count; block++) {
        if (block % BLOCKS_A_STEP == 0 && !scan_step("following moved pointers", block, graph->block_count))
            break;
        if (bit_is_set(rereading->newcomers->stayed, block))
            reread(rereading, blocks_range(graph->blocks, block));
    }
    pointers_flush(&rereading->pointers);
}

// Adds to the loose pointers, if much is unreached, and less than the last time. A stack's are kept only
// where no stack reaches, since a pointer that was passed down is the outermost frame's.
static bool read_again(struct rereading *rereading, uint64_t *unreached)
{
    scoped_free uint64_t *by_variables = mark_reached(rereading->graph, RANK_VARIABLE);
    uint64_t beyond_variables = count_unreached(rereading, by_variables), before = *unreached;
    if (!beyond_variables)
        return false;
    scoped_free uint64_t *by_stacks = mark_reached(rereading->graph, RANK_STACK),
                         *known = bits_create(graph_count(rereading->graph));
    uint64_t beyond_stacks = count_unreached(rereading, by_stacks);
    *unreached = beyond_variables + beyond_stacks;
    if (*unreached >= before)
        return false;
    rereading->known = known;
    rereading->source = NO_NODE;
    rereading->reached = by_stacks;
    if (beyond_stacks)
        reread_roots(rereading, RANK_STACK);
    rereading->reached = by_variables;
    reread_roots(rereading, RANK_VARIABLE);
    reread_blocks(rereading);
    return true;
}

bool moved_pointers_add(struct newcomers *newcomers, const struct heap_scan *first,
                        const struct fields *fields, const origin_list *origins, struct error *err)
{
    struct graph *graph = newcomers->graph;
    struct rereading rereading = {
        .newcomers = newcomers,
        .graph = graph,
        .fields = fields,
        .origins = origins,
        .pointers = {.blocks = graph->blocks, .visit = keep_new_pointers, .context = &rereading}};
    uint64_t unreached = UINT64_MAX;
    size_t first_limit = newcomers->loose.limit;
    for (int readings = 0; readings < READINGS_MAX; readings++) {
        newcomers->loose.limit = newcomers->loose.list.count + MAX(first_limit, graph->block_count);
        if (!read_again(&rereading, &unreached) || !newcomers_add(newcomers, first))
            break;
        if (!graph_finish(graph, err))
            return false;
    }
    return !progress_cancelled();
}
