#include "trace/figures.h"

static int compare_id(const void *id, const void *site)
{
    return COMPARE(*(const uint32_t *)id, ((const struct site_figures *)site)->id);
}

const struct site_figures *figures_site(const struct figures *figures, uint32_t id)
{
    if (!figures->sites.count)
        return NULL;
    return bsearch(&id, figures->sites.items, figures->sites.count, sizeof(struct site_figures), compare_id);
}

// It wraps where the figures are noise.
static void add(int64_t *total, int64_t value)
{
    *total = (int64_t)((uint64_t)*total + (uint64_t)value);
}

void figures_add_up(struct figures *figures)
{
    figures->live_bytes = figures->live_blocks = figures->total_bytes = 0;
    figures->allocs = figures->frees = figures->mmap_bytes = 0;
    vec_each (site, &figures->sites) {
        figures->estimated |= site->estimated;
        if (site->mapping) {
            add(&figures->mmap_bytes, site->live_bytes);
            continue;
        }
        add(&figures->live_bytes, site->live_bytes);
        add(&figures->live_blocks, site->live_blocks);
        add(&figures->total_bytes, site->total_bytes);
        add(&figures->allocs, site->allocs);
        add(&figures->frees, site->frees);
    }
}
