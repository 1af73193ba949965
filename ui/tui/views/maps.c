#include "base/units.h"
#include "commands/pages/pages.h"
#include "tui/views/page_map.h"

static void *fetch(const struct fetch_context *fetch_context)
{
    const struct sharing *sharing = page_map_measure(fetch_context, SHARING_ANYONE);
    if (!sharing)
        return NULL;
    const struct inventory *inventory = &sharing->inventory;
    maps_table(fetch_context->table, fetch_context->target, inventory);
    struct mapping_usage *total = xcalloc(1, sizeof *total);
    vec_each (mapping, &inventory->smaps.maps.list)
        if (!inventory_is_ours(inventory, mapping))
            mapping_usage_add(total, smaps_usage(&inventory->smaps, mapping));
    return total;
}

static void draw_figure(struct pen *pen, const char *name, uint64_t bytes)
{
    pen_print(pen, STYLE_FAINT, " %s ", name);
    pen_print(pen, STYLE_STRONG, "%s  ", format_size((double)bytes).text);
}

static void draw_totals(struct area area, const struct draw_context *context)
{
    const struct mapping_usage *total = context->data;
    struct pen pen = pen_at(area, 0);
    if (!total)
        return;
    draw_figure(&pen, "resident", total->rss_bytes);
    draw_figure(&pen, "private", total->private_bytes);
    draw_figure(&pen, "shared", total->shared_bytes);
    draw_figure(&pen, "PSS", total->pss_bytes);
    draw_figure(&pen, "swap", total->swap_bytes);
}

static const struct panel_kind mappings = {
    .title = "mappings",
    .refresh = REFRESH_ON_TICK,
    .identity = "start",
    .columns =
        "name rss_bytes use private_bytes shared_bytes size_bytes start swap_bytes pss_bytes permissions",
    .sort = "rss_bytes",
    .fetch = fetch,
    .describe = page_map_describe,
    .banner_lines = 1,
    .draw_banner = draw_totals,
    .draw_detail = page_map_draw,
};

static const struct view view = {
    .name = "Maps",
    .digit = 4,
    .help = "each mapping, and each of its pages",
    .applies = page_map_applies,
    PANELS(&mappings),
};
REGISTER(views, view);
