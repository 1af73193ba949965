// Lengauer and Tarjan's algorithm with path compression, and no recursion. Semi-NCA is often quicker, but
// quadratic when a root and the end of a long list point at the same leaves.
#include "graph/dominators.h"

#include "memory/scan_step.h"

#include <sys/param.h>

#define LOOK_AHEAD 16

// By the number that the depth-first search gave it; 0 is above all roots. Its fields change their use, so
// that a step from vertex to vertex is one cache miss.
struct vertex {
    uint32_t semi;
    union {
        uint32_t ancestor;   // at first its parent in the search
        uint32_t next_place; // for its next child in the dominator tree
    };
    union {
        uint32_t predecessors; // an index into `predecessors`, or 0
        uint32_t best;         // the vertex with the least `semi` on the way to `ancestor`
        uint32_t size;         // of its subtree in the dominator tree
    };
    union {
        uint32_t cursor; // in the search: how many of its edges were followed
        uint32_t bucket; // the first vertex whose `semi` it is; after its own turn, the next with its `semi`
        uint32_t dominator;
    };
};

// Only those with a higher number are listed; the others go straight into `semi`.
struct predecessor {
    uint32_t vertex, next;
};

struct work {
    const struct graph *graph;
    uint32_t count;
    uint32_t *numbers; // by node; 0 until it is reached
    uint32_t *nodes;   // by number
    struct vertex *vertices;
    VEC(struct predecessor) predecessors;
    VEC(uint32_t) stack;
};

static void work_deinit(struct work *work)
{
    free(TAKE(work->numbers));
    free(TAKE(work->nodes));
    free(TAKE(work->vertices));
    vec_deinit(&work->predecessors);
    vec_deinit(&work->stack);
}

// Gives the number of `node` if this edge is the first to reach it, and else 0.
static inline uint32_t meet(struct work *work, uint32_t from, uint32_t node)
{
    uint32_t number = work->numbers[node];
    if (!number) {
        number = work->numbers[node] = work->count++;
        work->nodes[number] = node;
        work->vertices[number] = (struct vertex){.semi = from, .ancestor = from};
        graph_each_edge (edge, work->graph, node) {
            __builtin_prefetch(&work->numbers[edge_target(*edge)]);
            __builtin_prefetch(&work->graph->links.pairs[edge_target(*edge)]);
        }
        return number;
    }
    struct vertex *vertex = &work->vertices[number];
    if (from < number) {
        vertex->semi = MIN(vertex->semi, from);
    } else if (vertex->semi) {
        vec_push(&work->predecessors, (struct predecessor){from, vertex->predecessors});
        vertex->predecessors = (uint32_t)work->predecessors.count - 1;
    }
    return 0;
}

// The link after the first `skipped`, or NULL.
static inline uint32_t *link_after(const struct links *links, uint32_t node, uint32_t skipped)
{
    uint32_t *link = links_first(links, node);
    if (skipped)
        link = links_next(links, node, link);
    return skipped > 1 ? links_next(links, node, link + skipped - 2) : link;
}

static bool search_from(struct work *work, uint32_t root)
{
    const struct links *links = &work->graph->links;
    for (uint32_t at = meet(work, 0, root); at;) {
        struct vertex *vertex = &work->vertices[at];
        uint32_t node = work->nodes[at], child = 0;
        for (uint32_t *link = link_after(links, node, vertex->cursor); link && !child;
             link = links_next(links, node, link)) {
            vertex->cursor++;
            if (!(*link & EDGE_OUTRANKED))
                child = meet(work, at, edge_target(*link));
        }
        if (!child)
            vertex->bucket = 0;
        else if (child % BLOCKS_A_STEP == 0 && !scan_step("finding holders", child, 2UL * links->count))
            return false;
        at = child ?: vertex->ancestor;
    }
    return true;
}

// The vertex with the least `semi` on the way up from `from`, among those after `turn`.
static inline uint32_t evaluate(struct work *work, uint32_t from, uint32_t turn)
{
    struct vertex *vertices = work->vertices;
    uint32_t top = from;
    for (; vertices[top].ancestor > turn; top = vertices[top].ancestor)
        vec_push(&work->stack, top);
    uint32_t best = vertices[top].best;
    while (work->stack.count) {
        struct vertex *vertex = &vertices[work->stack.items[--work->stack.count]];
        if (vertices[vertex->best].semi <= vertices[best].semi)
            best = vertex->best;
        vertex->best = best;
        vertex->ancestor = vertices[top].ancestor;
    }
    return best;
}

static void empty_bucket(struct work *work, uint32_t turn)
{
    struct vertex *vertices = work->vertices;
    for (uint32_t member = vertices[turn].bucket, next; member; member = next) {
        next = vertices[member].bucket;
        uint32_t best = evaluate(work, member, turn);
        vertices[member].dominator = vertices[best].semi < turn ? best : turn;
    }
}

static void take_turn(struct work *work, uint32_t turn)
{
    struct vertex *vertices = work->vertices, *vertex = &vertices[turn];
    const struct predecessor *predecessors = work->predecessors.items;
    if (turn > 2 * LOOK_AHEAD) {
        __builtin_prefetch(&predecessors[vertices[turn - 2 * LOOK_AHEAD].predecessors]);
        __builtin_prefetch(&vertices[predecessors[vertices[turn - LOOK_AHEAD].predecessors].vertex]);
    }
    empty_bucket(work, turn);
    for (uint32_t i = vertex->predecessors; i && vertex->semi; i = predecessors[i].next) {
        uint32_t semi = vertices[evaluate(work, predecessors[i].vertex, turn)].semi;
        vertex->semi = MIN(vertex->semi, semi);
    }
    vertex->best = turn;
    if (vertex->semi == vertex->ancestor || !vertex->semi) {
        vertex->dominator = vertex->semi;
    } else {
        vertex->bucket = vertices[vertex->semi].bucket;
        vertices[vertex->semi].bucket = turn;
    }
}

static bool find_dominators(struct work *work)
{
    for (size_t rank = 0; rank < ROOT_RANKS; rank++)
        vec_each (root, &work->graph->roots[rank])
            if (!search_from(work, *root))
                return false;
    for (uint32_t turn = work->count - 1; turn; turn--) {
        if (turn % BLOCKS_A_STEP == 0 &&
            !scan_step("finding holders", 2UL * work->count - turn, 2UL * work->count))
            return false;
        take_turn(work, turn);
    }
    vec_deinit(&work->predecessors);
    vec_deinit(&work->stack);
    struct vertex *vertices = work->vertices;
    for (struct vertex *vertex = vertices; vertex < vertices + work->count; vertex++) {
        if (vertex->dominator != vertex->semi)
            vertex->dominator = vertices[vertex->dominator].dominator;
        vertex->size = 1;
    }
    return true;
}

// Fills `places` for the nodes that were reached, and `ends`.
static void place_tree(struct dominators *tree, struct work *work)
{
    struct vertex *vertices = work->vertices;
    for (uint32_t number = work->count - 1; number; number--)
        vertices[vertices[number].dominator].size += vertices[number].size;
    tree->places = TAKE(work->numbers);
    tree->ends = large_table_create(tree->count * sizeof *tree->ends);
    tree->ends[0] = tree->reached = work->count;
    vertices[0].next_place = 1;
    for (uint32_t number = 1; number < work->count; number++) {
        struct vertex *vertex = &vertices[number];
        uint32_t place = tree->places[work->nodes[number]] = vertices[vertex->dominator].next_place;
        vertices[vertex->dominator].next_place = tree->ends[place] = place + vertex->size;
        vertex->next_place = place + 1;
    }
}

static void fill_places(struct dominators *tree, const struct graph *graph)
{
    tree->nodes = large_table_create(tree->count * sizeof *tree->nodes);
    tree->before = large_table_create((tree->count + 1UL) * sizeof *tree->before);
    tree->nodes[0] = NO_NODE;
    for (uint32_t node = 0, unreached = tree->reached; node + 1 < tree->count; node++) {
        if (!tree->places[node]) {
            tree->places[node] = unreached++;
            tree->ends[tree->places[node]] = unreached;
        }
        tree->nodes[tree->places[node]] = node;
        tree->before[tree->places[node] + 1] = graph_size(graph, node);
    }
    for (uint32_t place = 0; place < tree->count; place++)
        tree->before[place + 1] += tree->before[place];
}

bool dominators_find(struct dominators *tree, const struct graph *graph)
{
    *tree = (struct dominators){.count = graph_count(graph) + 1};
    SCOPED(work_deinit) struct work work = {.graph = graph, .count = 1};
    work.numbers = large_table_create(tree->count * sizeof *work.numbers);
    work.nodes = large_table_create(tree->count * sizeof *work.nodes);
    work.vertices = large_table_create(tree->count * sizeof *work.vertices);
    large_table_reserve(&work.predecessors);
    vec_push(&work.predecessors, (struct predecessor){0});
    if (!find_dominators(&work))
        return false;
    place_tree(tree, &work);
    work_deinit(&work);
    fill_places(tree, graph);
    return true;
}

void dominators_deinit(struct dominators *tree)
{
    free(TAKE(tree->places));
    free(TAKE(tree->nodes));
    free(TAKE(tree->ends));
    free(TAKE(tree->before));
}
