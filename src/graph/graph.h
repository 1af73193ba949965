// A heap as a graph, whatever the runtime. A source adds the objects, the program's variables and the
// references; holders, paths and referrers are worked out from those alone.
#pragma once

#include "base/error.h"
#include "graph/links.h"

#define NO_NODE UINT32_MAX

// Flags of a link. A weak reference may be a coincidence, as a pointer into the middle of a block is, or may
// not own its target. It counts only towards a node that nothing else reaches.
#define EDGE_WEAK (1U << 30)
#define EDGE_OUTRANKED (1U << 29) // set by paths_find()
#define GRAPH_NODES_MAX (EDGE_OUTRANKED - 1)

// Ends the name of a root whose edges all come from a search of memory that may hold anything.
#define GUESSED " (guessed)"

// A root holds only what no root of an earlier rank reaches.
enum root_rank {
    RANK_VARIABLE, // global and static variables, constants, thread-locals
    RANK_STACK,    // frames and registers
    RANK_RUNTIME,  // the runtime's own tables, and the program's own mappings
    RANK_UNSEEN,   // something keeps it alive, but we cannot tell what
    ROOT_RANKS
};

// A node of no size that gives a name to what it points at. The members of a namespace (a module's
// attributes, a class's constants and static fields) are each a variable, and no edge of the namespace.
struct variable {
    const char *name;  // as the programmer would write it: "shop._FEATURES", "thread worker-3: handle()"
    const char *type;  // as declared, or NULL
    const char *group; // "threads: handle()": small variables of one group are one row. May be NULL
    const char *kind;  // in `roots` and `referrers`: "static field". NULL is "root" or "variable"
    bool library;      // the program's author did not write it
    bool root;         // set by graph_add_root()
    bool described;    // `name` is no expression, so no member's name can be appended to it
    uint64_t address;  // of a word that has no symbol, which may be one variable with its neighbours; else 0
    uint64_t detail;   // the source's own
};

enum node_type_flag {
    NODE_INSIDE = 1 << 0,  // the inside of a container (a bucket array, an entry), which gets no row
    NODE_WHOLE = 1 << 1,   // who holds it matters more than what is in it, as with a class loader
    NODE_RUNTIME = 1 << 2, // compiled code or a cache, for which a guessed holder is nearly always right
};

struct node_type {
    const char *name; // as in `types`
    unsigned flags;
};

#define VARIABLE_TYPE 0 // the type of every variable's node
#define NODE_SIZE_MAX ((1ULL << 40) - 1)
#define TYPES_MAX (1U << 24)

struct graph_node {
    uint64_t id; // of a variable: its index in `variables`
    uint64_t size : 40, type : 24;
};

enum label_kind {
    LABEL_ELEMENT, // an element, a standard container's field, or an offset; never part of a holder's name
    LABEL_LIBRARY, // a member of a library's class
    LABEL_MEMBER,  // a member that the program's author declared
};

// How one node points at another. It holds no dictionary key or other value of the program's.
struct label {
    enum label_kind kind;
    const char *separator; // before a member in an expression: "." or "->"; NULL means "."
    char field[256];       // "page_cache", "@log", "[3]", "+0x18"; or ""
};

struct graph;

// These are called for a few thousand nodes at most, unless they say otherwise. Any may be NULL.
struct graph_source {
    // `label` arrives zeroed. For a variable, a `field` replaces its name in `roots` and `referrers`.
    void (*label)(struct graph *graph, uint32_t from, uint32_t to, struct label *label);
    // The name of an object that has one wherever it is held, as a function or a class loader has. It sets
    // `name`, from graph_keep(), and the flags.
    void (*name)(struct graph *graph, uint32_t node, struct variable *name);
    // A new string with a glimpse of the object's value, or NULL. Only where the user asks to see objects.
    char *(*glimpse)(struct graph *graph, uint32_t node);
    // Turns the ids that were given to graph_add_object() into those that `object` takes, in place.
    void (*publish_ids)(struct graph *graph, uint64_t *ids, size_t count);
    // The other way, for the `object` of a graph_request: its node, or NO_NODE.
    uint32_t (*find)(struct graph *graph, uint64_t id);
    // The object that owns the block which an allocator returned at `address`, or NO_NODE. It leads from a
    // holder to the lines that allocated it, and is called for every block that the agent knows.
    uint32_t (*owner)(struct graph *graph, uint64_t address, bool pooled);
    // How many objects a node stands for, where the source had to sum some. It is called for every node.
    uint64_t (*count)(struct graph *graph, uint32_t node);
    // How much of a node's size is in blocks that only a search for pointers led to. It is called for every
    // node. In a source that has it, weak edges are guesses too.
    uint64_t (*guessed_size)(struct graph *graph, uint32_t node);
    // The size to list an object with, where its node's has what the allocator adds; 0 for the node's.
    uint64_t (*bare_size)(struct graph *graph, uint32_t node);
    // For a graph of `blocks`. It is quick by rising node.
    uint32_t (*block_type)(struct graph *graph, uint32_t node);
};

struct graph {
    const struct graph_source *source;
    void *state;                 // the source's
    const struct blocks *blocks; // if set, these are the first nodes, and their addresses their ids
    uint32_t block_count;
    const char *unreached; // what it means that no root reaches a node; at first "it waits to be collected"
    bool lacks_edges;      // some could not be read, so such a node may have a holder all the same

    VEC(struct graph_node) nodes; // those after the blocks
    VEC(struct node_type) types;
    VEC(struct variable) variables;
    VEC(uint32_t) roots[ROOT_RANKS];
    struct links links;
    VEC(uint64_t) late; // edges that came out of order: the source above the link
    uint32_t *index;    // open addressing, from an id to its node plus 1
    size_t index_slots, indexed;
    struct map strings, type_numbers;
    bool full; // a node was turned away
};

// `blocks` may be NULL. graph_deinit() is safe on a zero-initialised graph.
void graph_init(struct graph *graph, const struct graph_source *source, void *state,
                const struct blocks *blocks);
void graph_deinit(struct graph *graph);
#define scoped_graph SCOPED(graph_deinit)

// A copy of `text` that lasts as long as the graph; NULL stays NULL. The functions below copy their text.
const char *graph_keep(struct graph *graph, const char *text);
// The same name gives the same number.
uint32_t graph_add_type(struct graph *graph, const char *name, unsigned flags);
// These give NO_NODE once the graph is full. An object's size includes the buffers that only it can own.
uint32_t graph_add_object(struct graph *graph, uint64_t id, uint64_t size, uint32_t type);
uint32_t graph_add_variable(struct graph *graph, struct variable variable);
uint32_t graph_add_root(struct graph *graph, struct variable variable, enum root_rank rank);
// Does nothing if either end is NO_NODE. Any order will do, but it is cheapest to add a node's edges
// together. `flags` is 0 or EDGE_WEAK.
void graph_add_edge(struct graph *graph, uint32_t from, uint32_t to, uint32_t flags);
// Call it after the last edge. It fails if the graph is full.
bool graph_finish(struct graph *graph, struct error *err);

// The object with this id, or the block that it points into; else NO_NODE. It may be used while adding.
uint32_t graph_find(struct graph *graph, uint64_t id);
struct label graph_label(struct graph *graph, uint32_t from, uint32_t to);
// Replaces each of these results of graph_id() with the ID that users get.
void graph_publish_ids(struct graph *graph, uint64_t *const *ids, size_t count);

static inline uint32_t graph_count(const struct graph *graph)
{
    return graph->block_count + (uint32_t)graph->nodes.count;
}

// Not for a block. A source may change the size and type of an object until it calls graph_finish().
static inline struct graph_node *graph_node(const struct graph *graph, uint32_t node)
{
    return &graph->nodes.items[node - graph->block_count];
}

static inline void graph_set_object(struct graph *graph, uint32_t node, uint64_t size, uint32_t type)
{
    graph_node(graph, node)->size = MIN(size, NODE_SIZE_MAX) & NODE_SIZE_MAX;
    graph_node(graph, node)->type = type & (TYPES_MAX - 1);
}

static inline uint64_t graph_id(const struct graph *graph, uint32_t node)
{
    return node < graph->block_count ? blocks_address(graph->blocks, node) : graph_node(graph, node)->id;
}

static inline uint64_t graph_size(const struct graph *graph, uint32_t node)
{
    return node < graph->block_count ? blocks_size(graph->blocks, node) : graph_node(graph, node)->size;
}

static inline uint32_t graph_type(struct graph *graph, uint32_t node)
{
    return node < graph->block_count ? graph->source->block_type(graph, node) : graph_node(graph, node)->type;
}

static inline struct node_type graph_type_of(struct graph *graph, uint32_t node)
{
    uint32_t type = graph_type(graph, node); // which may move `types`
    return graph->types.items[type];
}

// NULL if the node is an object.
static inline struct variable *graph_variable(const struct graph *graph, uint32_t node)
{
    return node >= graph->block_count && graph_node(graph, node)->type == VARIABLE_TYPE
               ? &graph->variables.items[graph_node(graph, node)->id]
               : NULL;
}

static inline uint32_t edge_target(uint32_t link)
{
    return (link & GRAPH_NODES_MAX) - 1;
}

// `edge` points at each link of `node` in turn.
#define graph_each_edge(edge, graph, node)                            \
    for (uint32_t *edge = links_first(&(graph)->links, (node)); edge; \
         edge = links_next(&(graph)->links, (node), edge))

static inline bool graph_has_edge(const struct graph *graph, uint32_t from, uint32_t to)
{
    graph_each_edge (edge, graph, from)
        if (edge_target(*edge) == to)
            return true;
    return false;
}
