// The sites that a site table holds.
#pragma once

#include "base/id_map.h"
#include "trace/trace.h"

#define SITE_FRAMES_MAX (2 * REGION_DEPTH_MAX)

struct known_site {
    struct stack stack; // first, so that naming can find the rest
    struct site_table *site_table;
    uint32_t base;  // the site that it is shown as: itself, unless it is sampled or one depth of a recursion
    uint16_t depth; // as the agent kept it
    uint8_t kind;   // an `enum site_kind`
    bool has_parts : 1; // see script_frames.h
    bool has_first_part : 1;
    // Of a SITE_NAME, its words, and zeros that end its texts. Of a SITE_SAMPLED, its interval. Of any other,
    // its first part if it has one, and then the number of each frame in `site_table.frames`, as a varint.
    _Alignas(uint64_t) uint8_t bytes[];
};

// Innermost first.
struct site_frames {
    uint32_t count;
    uint64_t words[SITE_FRAMES_MAX];
};

// One of the region's module records.
struct known_module {
    struct module *module; // NULL for record 0 and for noise
    uint32_t first_index;  // of a record of the same module
};

struct site_table {
    struct trace *trace;
    VEC(struct known_module) modules; // by the region's index
    VEC(struct known_site *) sites;   // by id; NULL until it is ready, and for noise
    struct id_map by_identity;        // the sites that are their own base
    VEC(uint64_t) frames;             // each one that any site has
    struct map frame_numbers;         // their indexes, plus 1
    VEC(uint8_t *) slabs;             // in which the sites lie
    size_t slab_room;                 // at the end of the last
};

// What to make a site of. Call known_site_finish() on the result.
struct site_model {
    enum site_kind kind;
    const uint64_t *words;
    uint32_t depth;
    struct known_site *first_part; // which the site takes over
};

// One that lasts as long as the table.
struct known_site *known_site_keep(struct site_table *site_table, struct site_model model);
struct known_site *known_site_create(struct site_table *site_table, struct site_model model);
// For one from known_site_create(), or NULL.
void known_site_destroy(struct known_site *site);

// Of a SITE_SAMPLED.
uint64_t known_site_sample_bytes(const struct known_site *site);
// In a stack that site_cut() made, its own copy of the first part; else NULL.
struct known_site *known_site_first_part(const struct known_site *site);
// As the agent kept them. Not for a SITE_NAME.
void known_site_frames(const struct known_site *site, struct site_frames *frames);
// The same with recursion folded, as they are shown.
void known_site_folded_frames(const struct known_site *site, struct site_frames *frames);

// NULL if there is none yet.
struct known_site *site_table_site(const struct site_table *site_table, uint32_t id);
// The module that `frame` lies in; NULL if it is unknown.
struct module *site_table_module(const struct site_table *site_table, uint64_t frame);
