// A JVM's objects and references as one walk saw them, before anything is named. Its nodes are the first
// nodes of the graph, which has their sizes; the classes come first.
#pragma once

#include "graph/graph.h"
#include "jvm/wire/graph_log.h"
#include "jvm/wire/mirror.h"
#include "runtime/objects.h"

#define NO_FIELD UINT32_MAX

struct heap_field {
    const char *name; // "" unless it is a reference
    const char *type; // of a static reference; else NULL
    bool is_static;
    uint32_t value; // the node that a static reference held just before the walk; else NO_NODE
};

struct heap_class {
    const char *name;
    uint32_t super, loader; // nodes, or NO_NODE
    uint32_t first_field;   // JVMTI's index for `fields`
    VEC(struct heap_field) fields;
    uint32_t type;  // of its instances, in the graph
    bool permanent; // its loader lasts as long as the program
};

enum reference_kind {
    REFERENCE_FIELD,
    REFERENCE_STATIC,
    REFERENCE_ELEMENT,
    REFERENCE_OTHER,
};

#define REFERENCE_INDEX_MAX ((1U << 29) - 1)

struct reference {
    uint32_t to;
    uint32_t index : 29, kind : 2;
    uint32_t replaced : 1; // by a variable, or by another edge
};

struct heap_node {
    uint32_t class : 30; // an index in `classes`
    uint32_t visited : 1;
    uint32_t pinned : 1; // the runtime itself keeps it alive, so no reference to it does
    uint32_t first_reference, reference_count;
    uint32_t parent, parent_reference; // how the walk came to it; `parent` may be NO_NODE
};

struct heap_root {
    enum edge_kind kind;
    uint32_t node, thread, frame; // the last two may be NO_NODE
};

struct heap_bulk {
    uint32_t owner, class;
    uint64_t count, bytes;
};

struct class_reference {
    uint32_t from, to, field; // `field` is a place among those of java.lang.Class
};

struct java_heap {
    struct graph *graph;
    struct mirror *mirror;
    uint32_t class_count;
    struct heap_class *classes; // by node. One more stands for those that were loaded during the walk
    uint32_t class_class;       // java.lang.Class
    VEC(struct heap_node) nodes;
    VEC(struct reference) references;
    VEC(struct class_reference) class_references;
    VEC(struct heap_root) roots;
    VEC(struct heap_bulk) bulks;
    VEC(struct frame) frames;
    struct notes frame_text;
    struct map thread_names;   // by node
    struct map variable_names; // of Ruby's instance variables, by the node of the string
    struct map ids;            // by node, where they are known
};

// `graph` and `mirror` are set, and the rest is zero. False if the log is malformed, or the user has
// cancelled.
bool java_heap_parse(struct java_heap *heap, struct packet *log, enum walk_outcome outcome);
void java_heap_deinit(struct java_heap *heap);

// Asks the agent for the ids of these nodes, all together. Any that is no single object is passed over.
void heap_find_ids(struct java_heap *heap, const uint32_t *nodes, size_t count);
// 0 if the object has been collected meanwhile.
uint64_t heap_id(struct java_heap *heap, uint32_t node);

// Whether the class has this name, or inherits from one that has.
bool heap_class_is(const struct java_heap *heap, const struct heap_class *class, const char *name);
// The field with JVMTI's `index` in `class`, or NULL. `*owner` gets the class that declares it.
const struct heap_field *heap_field_at(const struct java_heap *heap, const struct heap_class *class,
                                       uint32_t index, const struct heap_class **owner);
// Of the instance field with this name that is highest in the ancestry; else NO_FIELD.
uint32_t heap_field_index(const struct java_heap *heap, const struct heap_class *class, const char *name);
// What a field holds; NULL if that is null, or `node` is NO_NODE, or there is no such field.
struct reference *heap_reference_at(const struct java_heap *heap, uint32_t node, uint32_t index);
struct reference *heap_reference(const struct java_heap *heap, uint32_t node, const char *field);
// The same as a node, or NO_NODE.
uint32_t heap_follow(const struct java_heap *heap, uint32_t node, const char *field);
// A reference between two nodes, or NULL. `from` may be NO_NODE.
const struct reference *heap_reference_to(const struct java_heap *heap, uint32_t from, uint32_t to);

static inline uint64_t heap_known_id(const struct java_heap *heap, uint32_t node)
{
    return (uint64_t)map_get(&heap->ids, node);
}

static inline struct heap_class *heap_class_of(const struct java_heap *heap, uint32_t node)
{
    return &heap->classes[heap->nodes.items[node].class];
}

// The first reference of `node`, or with `end` the one after its last.
static inline struct reference *heap_references(const struct java_heap *heap, uint32_t node, bool end)
{
    const struct heap_node *item = node == NO_NODE ? &(struct heap_node){0} : &heap->nodes.items[node];
    return heap->references.items + item->first_reference + (end ? item->reference_count : 0);
}

// `node` may be NO_NODE.
#define heap_each_reference(item, heap, node)                              \
    for (struct reference *item = heap_references(heap, node, false),      \
                          *item##_end = heap_references(heap, node, true); \
         item < item##_end; item++)
