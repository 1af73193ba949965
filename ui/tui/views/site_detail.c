#include "tui/views/site_detail.h"

#include "base/units.h"
#include "commands/sites/sites.h"
#include "tui/recent.h"
#include "tui/views/source.h"

#include <curses.h>
#include <inttypes.h>
#include <string.h>

#define WIDE_COLUMNS 140
#define HISTOGRAM_COLUMNS 44

struct site_detail {
    int64_t id;
    struct stack *stack;
    VEC(struct excerpt) excerpts; // one for each frame
    struct table site;            // from `site ID`, once that has run
};

static const struct site_stats *site_of(const struct fetch_context *fetch_context, int64_t id)
{
    return id >= 0 && id <= UINT32_MAX ? stats_site(&fetch_context->target->snapshot.stats, (uint32_t)id)
                                       : NULL;
}

size_t site_spark(const struct fetch_context *fetch_context, double *values)
{
    uint32_t id = (uint32_t)cell_at(fetch_context->table, fetch_context->row, "id").number;
    return recent_site(fetch_context->target, id, values, SPARK_POINTS);
}

void *site_describe(const struct fetch_context *fetch_context)
{
    struct target *target = fetch_context->target;
    const struct site_stats *site =
        site_of(fetch_context, cell_at(fetch_context->table, fetch_context->row, "id").number);
    if (!site)
        return NULL;
    struct site_detail *detail = xcalloc(1, sizeof *detail);
    *detail = (struct site_detail){.id = site->id, .stack = site->stack};
    vec_each (frame, stack_frames(site->stack))
        excerpt_init(vec_push(&detail->excerpts, (struct excerpt){0}), target, frame);
    scoped_free char *line = xasprintf("site %" PRId64, detail->id);
    struct command_options options = {.default_limit = QUERY_ALL, .only = target, .stale = true};
    if (fetch_context->thorough &&
        !command_run_line(target->inspection, line, options, &detail->site, ERROR_LOGGED))
        table_deinit(&detail->site);
    return detail;
}

void site_discard(void *pointer)
{
    scoped_free struct site_detail *detail = pointer;
    vec_each (excerpt, &detail->excerpts)
        excerpt_deinit(excerpt);
    vec_deinit(&detail->excerpts);
    table_deinit(&detail->site);
}

// Moves the choice by `step`, and gives the frame's index; -1 in an empty stack.
static int choose_frame(const struct site_detail *detail, struct frame_choice *choice, int step)
{
    const frame_list *frames = stack_frames(detail->stack);
    if (!frames->count)
        return -1;
    int blamed = (int)(stack_blamed(detail->stack) - frames->items);
    int index = blamed + (choice->site == detail->id ? choice->step : 0) + step;
    index = MAX(0, MIN(index, (int)frames->count - 1));
    *choice = (struct frame_choice){.site = detail->id, .step = index - blamed};
    return index;
}

void site_press_frame(const struct draw_context *context, int key)
{
    if (context->detail)
        choose_frame(context->detail, context->state, key == 'J' || key == KEY_DOWN ? 1 : -1);
}

static const struct table *histogram_of(const struct site_detail *detail, const char *key)
{
    return table_rows(&detail->site) ? cell_at(&detail->site, table_row(&detail->site, 0), key).table : NULL;
}

static double share_of(const struct table *histogram, size_t row)
{
    double total = 0;
    for (size_t i = 0; i < table_rows(histogram); i++)
        total += (double)cell_at(histogram, table_row(histogram, i), "live_bytes").number;
    return total > 0 ? (double)cell_at(histogram, table_row(histogram, row), "live_bytes").number / total : 0;
}

static char *bound_of(const struct table *histogram, size_t row)
{
    scoped_free char *bound = cell_format(histogram->columns.items[0]->type, table_row(histogram, row)[0]);
    return xasprintf("%s%s", glyph("≤", "<="), bound);
}

static void draw_histogram(struct area area, const char *title, const struct table *histogram)
{
    area = draw_pane(area, title);
    size_t rows = histogram ? table_rows(histogram) : 0;
    // The last rows are the large and the old.
    size_t first = rows - MIN(rows, (size_t)area.height);
    for (size_t row = first; row < rows; row++) {
        const union cell *cells = table_row(histogram, row);
        scoped_free char *bound = bound_of(histogram, row);
        struct pen pen = pen_at(area, (int)(row - first));
        pen_right(&pen, STYLE_PLAIN, 9, bound);
        pen_right(&pen, STYLE_FAINT, 12, format_count(cell_at(histogram, cells, "live_blocks").number).text);
        pen_right(&pen, STYLE_PLAIN, 8,
                  format_size((double)cell_at(histogram, cells, "live_bytes").number).text);
        pen_print(&pen, STYLE_PLAIN, " ");
        pen_bar(&pen, STYLE_ACCENT, pen_room(&pen) - 1, share_of(histogram, row));
    }
}

// The same in half a line, for a small screen.
static void draw_shares(struct area area, const char *title, const struct table *histogram)
{
    struct pen pen = pen_at(area, 0);
    if (!histogram || !table_rows(histogram))
        return;
    pen_print(&pen, STYLE_ACCENT, " %s", title);
    for (size_t row = 0; row < table_rows(histogram); row++) {
        scoped_free char *bound = bound_of(histogram, row);
        if (share_of(histogram, row) < 0.05 || pen_room(&pen) < (int)strlen(bound) + 5)
            continue;
        pen_print(&pen, STYLE_FAINT, " %s", bound);
        pen_print(&pen, STYLE_PLAIN, " %.0f%%", share_of(histogram, row) * 100);
    }
}

static void draw_code(struct area area, const struct draw_context *context)
{
    const struct site_detail *detail = context->detail;
    bool grouped = table_column(context->table, "frames") < 0;
    struct stack *stack = detail                     ? detail->stack
                          : context->row && !grouped ? cell_at(context->table, context->row, "frames").stack
                                                     : NULL;
    struct area left = draw_pane(area_take_left(&area, area.width * 9 / 20),
                                 grouped ? "stack of its largest site" : "stack");
    int chosen =
        stack ? choose_frame(detail ?: &(struct site_detail){.id = -1, .stack = stack}, context->state, 0)
              : -1;
    left.width--;
    if (chosen < 0) {
        draw_pane(area, "source");
        return;
    }
    draw_stack(left, stack, chosen);
    excerpt_draw(area, detail ? &detail->excerpts.items[chosen] : NULL, &stack_frames(stack)->items[chosen]);
}

static void draw_site(struct area area, const struct draw_context *context, int lines_below)
{
    const struct site_detail *detail = context->detail ?: &(struct site_detail){0};
    const struct table *sizes = histogram_of(detail, "sizes"), *ages = histogram_of(detail, "ages");
    void (*draw)(struct area, const char *, const struct table *) = draw_histogram;
    struct area second = area, first;
    if (area.width >= WIDE_COLUMNS) {
        area = area_take_left(&second, area.width - HISTOGRAM_COLUMNS);
        first = area_take_top(&second, second.height / 2);
    } else {
        second = area_take_bottom(&area, lines_below);
        first = area_take_left(&second, second.width / 2);
        draw = lines_below > 1 ? draw_histogram : draw_shares;
    }
    draw_code(area, context);
    draw(first, "blocks by size", sizes);
    draw(second, "by age", ages);
}

void site_draw_detail(struct area area, const struct draw_context *context)
{
    draw_site(area, context, 1);
}

static void *fetch_site(const struct fetch_context *fetch_context)
{
    uint64_t id = 0;
    const struct site_stats *site =
        parse_number(fetch_context->words[0], UINT32_MAX, &id) ? site_of(fetch_context, (int64_t)id) : NULL;
    table_add_columns(fetch_context->table, site_columns, SITE_COLUMNS);
    if (site)
        sites_add_row(fetch_context->table, site);
    else
        error_set(fetch_context->err, "site %s has no figures now", fetch_context->words[0]);
    return NULL;
}

static void draw_stats(struct area *area, const struct draw_context *context)
{
    struct pen pen = {0};
    for (size_t i = 0; i < context->table->columns.count; i++) {
        const struct column *column = context->table->columns.items[i];
        if (column->type > COLUMN_TEXT)
            continue;
        scoped_free char *value = cell_format(column->type, table_row(context->table, 0)[i]);
        if (pen_room(&pen) < (int)(strlen(column->title) + strlen(value)) + 3)
            pen = pen_at(area_take_top(area, 1), 0);
        pen_print(&pen, STYLE_FAINT, " %s ", column->title);
        pen_print(&pen, STYLE_STRONG, "%s ", value);
    }
}

static void draw_whole_site(struct area area, const struct draw_context *context)
{
    if (!table_rows(context->table))
        return;
    draw_stats(&area, context);
    draw_site(area, context, area.height / 3);
}

static const struct view_key keys[] = {
    {.key = KEY_DOWN,
     .name = "Up Down",
     .label = "frame",
     .help = "show the source of another frame",
     .press = site_press_frame},
    {.key = KEY_UP, .press = site_press_frame},
};

const struct panel_kind site_panel = {
    .title = "site",
    .words = "{id}",
    .refresh = REFRESH_ON_TICK,
    KEYS(keys),
    .fetch = fetch_site,
    SITE_DETAIL,
    .draw_body = draw_whole_site,
};
