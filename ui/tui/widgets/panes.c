// Titled panes, and the text that goes into them.
#include "tui/widgets/draw.h"

#include "base/text.h"

#include <limits.h>
#include <string.h>

#define PARAGRAPH_LINES_MAX 20

struct area draw_pane(struct area area, const char *title)
{
    struct pen pen = pen_at(area_take_top(&area, 1), 0);
    pen_repeat(&pen, STYLE_FAINT, 2, glyph("─", "-"));
    pen_print(&pen, STYLE_ACCENT, " %s ", title);
    pen_repeat(&pen, STYLE_FAINT, pen_room(&pen), glyph("─", "-"));
    return area;
}

int draw_paragraph(struct area area, enum style style, const char *text)
{
    scoped_free char *safe = text_printable(text);
    int line = 0;
    for (const char *rest = safe; *rest && line < area.height; line++) {
        size_t length = text_fit(rest, (size_t)area.width);
        const char *space = rest[length] ? memrchr(rest, ' ', length + 1) : NULL;
        length = space ? (size_t)(space - rest) : length;
        struct pen pen = pen_at(area, line);
        pen_print(&pen, style, "%.*s", (int)length, rest);
        rest += length + (space != NULL);
    }
    return line;
}

int paragraph_lines(const char *text, int width)
{
    // Off the screen, where curses draws nothing.
    return draw_paragraph((struct area){.top = INT_MIN, .height = PARAGRAPH_LINES_MAX, .width = width},
                          STYLE_PLAIN, text);
}

static char *place_of(const struct frame *frame)
{
    if (frame->file)
        return xasprintf("%s:%u%s", text_basename(frame->file), frame->line,
                         frame->inlined ? " inlined" : "");
    return xstrdup(frame->module && frame->function ? text_basename(frame->module) : "");
}

static void draw_frame(struct pen pen, const struct frame *frame, int name_width, bool marked)
{
    scoped_free char *name = frame->function ? xstrdup(frame->function) : frame_describe(frame);
    scoped_free char *place = place_of(frame);
    enum style style = marked ? STYLE_STRONG : frame->script ? STYLE_SCRIPT : STYLE_PLAIN;
    pen_print(&pen, STYLE_ACCENT, "%s", marked ? ">" : " ");
    pen_left(&pen, frame->wrapper && !marked ? STYLE_FAINT : style, name_width + 1, name);
    pen_print(&pen, STYLE_PLAIN, " ");
    pen_left(&pen, marked ? STYLE_ACCENT : STYLE_FAINT, pen_room(&pen), place);
}

void draw_stack(struct area area, struct stack *stack, int marked)
{
    const frame_list *frames = stack_frames(stack);
    int name_width = 0, count = (int)frames->count;
    vec_each (frame, frames) {
        scoped_free char *name = frame->function ? xstrdup(frame->function) : frame_describe(frame);
        name_width = MAX(name_width, (int)text_width(name));
    }
    name_width = MIN(name_width, MAX(area.width / 2, area.width - 28));
    int first = MAX(0, MIN(marked - area.height / 2, count - area.height));
    for (int i = first; i < MIN(count, first + area.height); i++)
        draw_frame(pen_at(area, i - first), &frames->items[i], name_width, i == marked);
}
