// Which row shows each site once the depth has changed. Sites that differ only beyond the depth share a row,
// and a row from a lower depth is tied to the deeper ones that carry on from it.
#pragma once

#include "trace/counters/known_site.h"
#include "trace/counters/stats.h"

struct site_row {
    uint32_t id;          // of the row: that of its first site
    uint32_t predecessor; // the row that had these calls at the nearest lower depth; 0 if there is none
    struct stack *cut;    // the site's stack at the depth; NULL if that is all of it
};

// Zero-initialise it, and set `depth`.
struct site_rows {
    unsigned depth;
    bool in_use; // the depth has changed, or --skip has the agent keep more lines than are shown
    bool earlier[REGION_DEPTH_MAX + 1]; // the depths that there have been
    VEC(struct site_row) by_site;       // empty unless `in_use`
    struct map ids;                     // of the rows, by their stacks' identities
    struct map cuts;                    // every cut stack so far, by identity: a mark may point to one
    struct map wrappers;
};

void site_rows_deinit(struct site_rows *rows);
void site_rows_set_depth(struct site_rows *rows, unsigned depth);
// Places the sites that are new, or all of them after a change of depth.
void site_rows_update(struct site_rows *rows, const struct site_table *table);
struct site_row site_rows_find(const struct site_rows *rows, uint32_t site);
// Sets `row`, `cut`, `lineage` and `superseded` in each of the sites, which are not merged.
void site_rows_describe(const struct site_rows *rows, site_stats_list *sites);
