// The sites that a site table holds.
#pragma once

#include "trace/trace.h"

struct known_site {
    struct stack stack; // first, so that naming can find the rest
    struct site_table *site_table;
    uint64_t identity; // as the stack's, but by the addresses in this process
    enum site_kind kind;
    uint32_t base; // the site that it is shown as: itself, unless it is sampled or one depth of a recursion
    uint64_t sample_bytes;
    struct known_site *first_part; // in a stack that site_cut() made: its own copy of the first part
    uint64_t *unfolded;            // the frames as the agent kept them; NULL if folding changed nothing
    uint32_t unfolded_depth, depth;
    uint64_t frames[];
};

// One of the region's module records.
struct known_module {
    struct module *module; // NULL for record 0 and for noise
    uint32_t first_index;  // of a record of the same module
};

struct site_table {
    struct trace *trace;
    VEC(struct known_module) modules; // by the region's index
    struct map by_stack;              // ids
    VEC(struct known_site *) sites;   // by id; NULL until it is ready, and for noise
};

// NULL if there is none yet.
struct known_site *site_table_site(const struct site_table *site_table, uint32_t id);
// The module that `frame` lies in; NULL if it is unknown.
struct module *site_table_module(const struct site_table *site_table, uint64_t frame);
