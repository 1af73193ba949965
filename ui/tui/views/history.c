// The History view: a runtime's collections and resizes, under charts of its heap.
#include "analysis/latest_objects.h"
#include "tui/view.h"

#include <math.h>

#define CHART_LINES 9
#define TWO_CHARTS_COLUMNS 70

typedef VEC(struct chart_point) point_list;

struct charts {
    point_list heap, used, pauses;
    size_t sizes_known, pauses_known;
};

static void add_point(point_list *points, int64_t time_ms, double value)
{
    // The wall clock can be set back.
    int64_t last_ms = points->count ? points->items[points->count - 1].time_ms : time_ms;
    if (value >= 0 || isnan(value))
        vec_push(points, (struct chart_point){.time_ms = MAX(time_ms, last_ms), .value = value});
}

static void *fetch(const struct fetch_context *fetch_context)
{
    const struct object_stats *latest = objects_latest(fetch_context->target);
    struct charts *charts = xcalloc(1, sizeof *charts);
    // Every chart spans the same time, so that a moment is at the same place in each.
    point_list *all[] = {&charts->heap, &charts->used, &charts->pauses};
    for (size_t i = 0; latest->history.events.count && i < COUNT_OF(all); i++)
        add_point(all[i], latest->history.events.items[0].time_ms, NAN);
    vec_each (event, &latest->history.events) {
        bool resize = event->kind == HEAP_RESIZE;
        add_point(resize ? &charts->heap : &charts->used, event->time_ms, (double)event->before_bytes);
        add_point(resize ? &charts->heap : &charts->used, event->time_ms, (double)event->after_bytes);
        add_point(&charts->heap, event->time_ms, (double)event->heap_bytes);
        add_point(&charts->pauses, event->time_ms, event->pause_ms);
        add_point(&charts->pauses, event->time_ms, NAN); // a pause does not last until the next
        charts->sizes_known += !resize * ((event->before_bytes >= 0) + (event->after_bytes >= 0));
        charts->pauses_known += event->pause_ms >= 0;
    }
    add_point(&charts->heap, fetch_context->target->snapshot.time_ms, (double)latest->totals.heap_bytes);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        add_point(all[i], fetch_context->target->snapshot.time_ms, NAN);
    return charts;
}

static void discard(void *data)
{
    struct charts *charts = data;
    vec_deinit(&charts->heap);
    vec_deinit(&charts->used);
    vec_deinit(&charts->pauses);
    free(charts);
}

static void draw_points(struct area area, const char *title, const point_list *points, enum column_type type,
                        const struct draw_context *context)
{
    draw_chart(draw_pane(area, title),
               &(struct chart){.points = points->items,
                               .count = points->count,
                               .type = type,
                               .style = STYLE_ACCENT,
                               .from_zero = true,
                               .cursor_ms =
                                   context->row ? cell_at(context->table, context->row, "time").number : 0});
}

static void draw_banner(struct area area, const struct draw_context *context)
{
    const struct charts *charts = context->data;
    if (!charts)
        return;
    // Where few collections have their sizes, their pauses say more.
    bool sized = charts->sizes_known > charts->pauses_known, collected = sized || charts->pauses_known;
    if (!collected || area.width >= TWO_CHARTS_COLUMNS)
        draw_points(area_take_left(&area, collected ? area.width / 2 - 1 : area.width), "heap size",
                    &charts->heap, COLUMN_BYTES, context);
    area_take_left(&area, 1);
    if (sized)
        draw_points(area, "in objects at each collection", &charts->used, COLUMN_BYTES, context);
    else if (collected)
        draw_points(area, "pause of each collection", &charts->pauses, COLUMN_MS, context);
}

static const struct panel_kind events = {
    .title = "history",
    .command = "history by time reversed",
    .refresh = REFRESH_ON_TICK,
    .empty = "There has been no collection or resize since the attach.",
    .identity = "time event before_bytes",
    .columns = "time event before_bytes after_bytes pause_ms detail collected_bytes collected_objects "
               "before_percent after_percent",
    .fetch = fetch,
    .discard = discard,
    .banner_lines = CHART_LINES,
    .draw_banner = draw_banner,
};

static bool applies(struct target *target)
{
    return objects_latest(target)->polled;
}

static const struct view view = {
    .name = "History",
    .digit = 8,
    .help = "a runtime's collections and heap resizes",
    .applies = applies,
    PANELS(&events),
};
REGISTER(views, view);
