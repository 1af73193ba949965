// One walk of Mono's heap, as the inspector receives it.
#pragma once

#include "graph/graph.h"
#include "mono/answer.h"

struct reference {
    uint64_t to; // an address, and after walk_link() a node
    uint32_t from, offset_words;
};

struct array_length {
    uint32_t node, length;
};

struct walk_root {
    uint64_t slot, object; // `object` is an id in the graph
    enum shared_record_kind kind;
};

// Zero-initialise it, and set the first three members.
struct walk {
    struct target *target;
    struct notes *notes;
    enum shared_walk mode;

    struct graph graph; // until the classes are named, a node's type is its class's number plus 1
    VEC(struct reference) references; // by `from`
    VEC(struct walk_root) roots;
    VEC(struct array_length) lengths; // of the arrays that have references, by node
    VEC(uint32_t) counts;             // for WALK_SUMMED: the objects in each node
    uint64_t sought;                  // its id in the graph
    struct answer answer;             // the classes, threads and domains
    bool too_large;                   // for our memory
};

// Stops Mono, and adds the objects to `walk->graph`, which must be initialised.
bool walk_receive(struct walk *walk, uint64_t sought_id, struct error *err);
// Adds the references to the graph.
bool walk_link(struct walk *walk, struct error *err);
// NULL if there is none.
const struct reference *walk_reference(const struct walk *walk, uint32_t from, uint32_t to);
// 0 if it is not known.
uint32_t walk_array_length(const struct walk *walk, uint32_t node);
void walk_deinit(struct walk *walk);
