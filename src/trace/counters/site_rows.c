#include "trace/counters/site_rows.h"

#include "trace/counters/site_cut.h"
#include "trace/counters/site_table.h"

void site_rows_deinit(struct site_rows *rows)
{
    map_each (entry, &rows->cuts)
        known_site_destroy(entry->value);
    map_deinit(&rows->cuts);
    map_deinit(&rows->ids);
    map_deinit(&rows->wrappers);
    vec_deinit(&rows->by_site);
}

void site_rows_set_depth(struct site_rows *rows, unsigned depth)
{
    if (depth == rows->depth)
        return;
    rows->in_use = rows->earlier[MIN(rows->depth, REGION_DEPTH_MAX)] = true;
    rows->depth = depth;
    rows->by_site.count = 0;
    map_deinit(&rows->ids);
}

static bool has_row(const struct known_site *site, uint32_t id)
{
    return site && site->kind != SITE_NAME && site->base == id;
}

static struct stack *keep(struct site_rows *rows, struct known_site *cut)
{
    uint64_t identity = known_site_identity(cut);
    if (map_get(&rows->cuts, identity))
        known_site_destroy(cut);
    else
        map_put(&rows->cuts, identity, cut);
    return &((struct known_site *)map_get(&rows->cuts, identity))->stack;
}

static struct site_row place(struct site_rows *rows, const struct known_site *site, uint32_t id)
{
    struct known_site *cut = site_cut(site, rows->depth, rows->depth, &rows->wrappers);
    struct site_row row = {.cut = cut ? keep(rows, cut) : NULL};
    uint64_t identity = known_site_identity(row.cut ? (const struct known_site *)row.cut : site);
    if (!map_get(&rows->ids, identity))
        map_put(&rows->ids, identity, (void *)(uintptr_t)id);
    row.id = (uint32_t)(uintptr_t)map_get(&rows->ids, identity);
    return row;
}

static uint32_t find_predecessor(struct site_rows *rows, const struct known_site *site, uint32_t own_row)
{
    for (unsigned depth = MIN(rows->depth, REGION_DEPTH_MAX); depth--;) {
        unsigned script_depth = MIN(rows->depth, MAX(depth, site->site_table->trace->scripts.least_depth));
        struct known_site *cut =
            rows->earlier[depth] ? site_cut(site, depth, script_depth, &rows->wrappers) : NULL;
        uint32_t row = cut ? (uint32_t)(uintptr_t)map_get(&rows->ids, known_site_identity(cut)) : 0;
        known_site_destroy(cut);
        if (row && row != own_row)
            return row;
    }
    return 0;
}

void site_rows_update(struct site_rows *rows, const struct site_table *table)
{
    rows->in_use |= table->trace->scripts.least_depth != 0;
    if (!rows->in_use)
        return;
    while (rows->by_site.count < table->sites.count)
        vec_push(&rows->by_site, (struct site_row){0});
    // Not only the last ones: a site that was unfinished at one reading is taken in at the next.
    scoped_vec VEC(uint32_t) placed = {0};
    for (uint32_t id = 0; id < table->sites.count; id++)
        if (!rows->by_site.items[id].id && has_row(table->sites.items[id], id))
            rows->by_site.items[id] = place(rows, table->sites.items[id], *vec_push(&placed, id));
    vec_each (id, &placed) {
        struct site_row *row = &rows->by_site.items[*id];
        row->predecessor = find_predecessor(rows, table->sites.items[*id], row->id);
    }
}

struct site_row site_rows_find(const struct site_rows *rows, uint32_t site)
{
    return site < rows->by_site.count && rows->by_site.items[site].id ? rows->by_site.items[site]
                                                                      : (struct site_row){.id = site};
}

enum {
    ROW_SHOWN = 1,
    ROW_SUPERSEDED = 2
};

// Marks the rows that are shown and came before this one, and gives the oldest; 0 if there is none.
static uint32_t supersede(const struct site_rows *rows, uint32_t row, uint8_t *flags)
{
    uint32_t oldest = 0;
    for (unsigned steps = 0; steps < REGION_DEPTH_MAX && (row = site_rows_find(rows, row).predecessor);
         steps++) {
        if (flags[row] & ROW_SHOWN) {
            flags[row] |= ROW_SUPERSEDED;
            oldest = row;
        }
    }
    return oldest;
}

void site_rows_describe(const struct site_rows *rows, site_stats_list *sites)
{
    if (!rows->in_use)
        return;
    scoped_free uint8_t *flags = xcalloc(rows->by_site.count, sizeof *flags);
    vec_each (site, sites) {
        struct site_row row = site_rows_find(rows, site->id);
        site->row = row.id == site->id ? 0 : row.id;
        site->cut = row.cut;
        flags[row.id] |= ROW_SHOWN;
    }
    vec_each (site, sites)
        site->lineage = supersede(rows, site->row ?: site->id, flags);
    vec_each (site, sites) {
        site->superseded = flags[site->row ?: site->id] & ROW_SUPERSEDED;
        if (site->superseded && !site->lineage)
            site->lineage = site->row ?: site->id;
    }
}
