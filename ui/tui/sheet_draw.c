// A sheet from top to bottom: banner, table, notes and detail.
#include "tui/sheet.h"

#define NOTE_LINES_MAX 3
#define DETAIL_LINES_MIN 5

static void draw_hint(struct area area, enum style style, const char *text)
{
    area_take_top(&area, 1);
    area_take_left(&area, 2);
    area.width -= 2;
    draw_paragraph(area, style, text);
}

static void draw_unanswered(const struct sheet *sheet, struct area area)
{
    scoped_free char *invitation = xasprintf("Press u to %s.", sheet->kind->invitation ?: "run this report");
    if (sheet->job || sheet->asked)
        return;
    draw_hint(area, sheet->failure ? STYLE_WARN : STYLE_PLAIN, sheet->failure ?: invitation);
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

static void draw_notes(const struct sheet *sheet, struct area *area)
{
    int room = MIN(area->height / 3, NOTE_LINES_MAX + area->height / 16);
    if (sheet->failure)
        draw_note(area, STYLE_WARN, sheet->failure, &room);
    vec_each (note, &sheet->answer->table.notes)
        draw_note(area, STYLE_FAINT, *note, &room);
}

static int stack_column(const struct table *table)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (table->columns.items[i]->type == COLUMN_FRAMES)
            return (int)i;
    return -1;
}

static void draw_row_stack(struct area area, const struct scene *scene)
{
    struct stack *stack = scene->row ? scene->row[stack_column(scene->table)].stack : NULL;
    area = draw_pane(area, "stack");
    if (stack)
        draw_stack(area, stack, -1);
}

static void draw_detail(const struct scene *scene, struct area *area)
{
    int lines = area->height * 9 / 20;
    if (lines >= DETAIL_LINES_MIN && (scene->kind->draw_detail || stack_column(scene->table) >= 0))
        (scene->kind->draw_detail ?: draw_row_stack)(area_take_bottom(area, lines), scene);
}

void sheet_draw(struct sheet *sheet, struct area area)
{
    const struct sheet_kind *kind = sheet->kind;
    struct scene scene = sheet_scene(sheet);
    if (!sheet->answer) {
        draw_unanswered(sheet, area);
        return;
    }
    if (kind->draw_banner)
        kind->draw_banner(area_take_top(&area, MIN(kind->banner_lines, area.height / 2)), &scene);
    if (kind->draw_body ? kind->draw_detail != NULL : sheet_rows(sheet) > 0)
        draw_detail(&scene, &area);
    draw_notes(sheet, &area);
    sheet->body = area;
    if (kind->draw_body) {
        kind->draw_body(area, &scene);
        return;
    }
    sheet_draw_grid(sheet, area);
    area_take_top(&area, 1);
    if (!sheet_rows(sheet))
        draw_hint(area, STYLE_PLAIN, sheet->filter ? "Nothing matches the filter." : kind->empty ?: "No rows.");
}
