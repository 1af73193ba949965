// The state that the parts of Ruby's graph source share.
#pragma once

#include "graph/graph.h"
#include "ruby/objects/members.h"

struct indexed_page {
    struct ruby_page page;
    uint32_t entries[]; // for each slot; see nodes.c
};

struct namespace
{
    const char *name;
    bool library;
    bool permanent; // constants lead to it from Object, so its variables are roots
};

struct owned_range {
    struct range range;
    uint32_t node;
};

struct build {
    struct graph graph;
    struct ruby_reader reader;

    struct map pages;        // by address
    struct range page_range; // around them all
    uint64_t asked_for;      // an object that must have a node of its own, or 0
    uint64_t word_budget;    // what the reader had at first
    struct map types;        // by class field, plus 1
    uint64_t node_limit;     // 0 if each object gets a node; else most are summed into their first referrer's
    VEC(uint32_t) summed;    // into each node
    VEC(uint32_t) next;      // nodes, for nodes_take_next()
    uint32_t swept;          // it has given all before this one
    VEC(uint64_t) deferred;  // summed objects whose members have yet to be followed

    const struct blocks *blocks;     // malloc's; none if its heap could not be read
    uint32_t *owners;                // for each block; see owners.c
    struct map guessed;              // by node: the bytes of its blocks that a search has found
    VEC(struct owned_range) unsized; // for search_for_sizes()

    struct map namespaces;    // by address
    struct map local_names;   // a cache
    struct map data_kinds;    // a cache, by the type of a C structure
    uint64_t main;            // `self` at the top level
    struct map thread_tables; // the Hashes whose values are thread-local variables
    VEC(uint64_t) threads;    // those that are alive
    VEC(uint64_t) vm_blocks;  // that the variables of the interpreter point at
};
