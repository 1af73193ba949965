// A panel from top to bottom: banner, table, notes and detail.
#include "tui/panels/panel.h"

#define NOTE_LINES_MAX 3
#define DETAIL_LINES_MIN 5

static struct area indented(struct area area)
{
    area_take_top(&area, 1);
    area_take_left(&area, 2);
    area.width -= 2;
    return area;
}

static void draw_hint(struct area area, enum style style, const char *text)
{
    draw_paragraph(indented(area), style, text);
}

static void draw_unanswered(const struct panel *panel, struct area area)
{
    scoped_free char *invitation = xasprintf("Press u to %s.", panel->kind->invitation ?: "run this report");
    if (panel->job || panel->asked)
        return;
    draw_hint(area, panel->failure ? STYLE_WARN : STYLE_PLAIN, panel->failure ?: invitation);
}

static void draw_note(struct area *area, enum style style, const char *text, int *room)
{
    struct area inner = *area;
    area_take_left(&inner, 1);
    int lines = MIN(*room, paragraph_lines(text, inner.width));
    *room -= lines;
    area_take_bottom(area, lines);
    draw_paragraph(area_take_bottom(&inner, lines), style, text);
}

static void draw_notes(const struct panel *panel, struct area *area)
{
    int room = MIN(area->height / 3, NOTE_LINES_MAX + area->height / 16);
    if (panel->failure)
        draw_note(area, STYLE_WARN, panel->failure, &room);
    vec_each (note, &panel->answer->table.notes)
        draw_note(area, STYLE_FAINT, *note, &room);
}

static int stack_column(const struct table *table)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (table->columns.items[i]->type == COLUMN_FRAMES)
            return (int)i;
    return -1;
}

static void draw_row_stack(struct area area, const struct draw_context *context)
{
    struct stack *stack = context->row ? context->row[stack_column(context->table)].stack : NULL;
    area = draw_pane(area, "stack");
    if (stack)
        draw_stack(area, stack, -1);
}

static void draw_detail(const struct draw_context *context, struct area *area)
{
    int lines = area->height * 9 / 20;
    if (lines >= DETAIL_LINES_MIN && (context->kind->draw_detail || stack_column(context->table) >= 0))
        (context->kind->draw_detail ?: draw_row_stack)(area_take_bottom(area, lines), context);
}

void panel_draw(struct panel *panel, struct area area)
{
    const struct panel_kind *kind = panel->kind;
    struct draw_context context = panel_draw_context(panel);
    if (!panel->answer) {
        draw_unanswered(panel, area);
        return;
    }
    if (kind->draw_banner)
        kind->draw_banner(area_take_top(&area, MIN(kind->banner_lines, area.height / 2)), &context);
    if (kind->draw_body ? kind->draw_detail != NULL : panel_rows(panel) > 0)
        draw_detail(&context, &area);
    draw_notes(panel, &area);
    panel->body = area;
    if (kind->draw_body) {
        kind->draw_body(area, &context);
        return;
    }
    if (!panel_rows(panel) && !panel->filter && kind->draw_empty) {
        kind->draw_empty(indented(area), &context);
        return;
    }
    panel_draw_grid(panel, area);
    area_take_top(&area, 1);
    if (!panel_rows(panel))
        draw_hint(area, STYLE_PLAIN, panel->filter ? "Nothing matches the filter." : kind->empty ?: "No rows.");
}
