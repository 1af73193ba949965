// Drawing, on the screen's thread. Everything is clipped to its area, made safe for a terminal, and falls
// back to ASCII and to no colour by itself.
#pragma once

#include "report/table.h"

struct area {
    int top, left, height, width;
};

// Each cuts a part off `area`, as much of it as there is, and gives that part.
struct area area_take_top(struct area *area, int lines);
struct area area_take_bottom(struct area *area, int lines);
struct area area_take_left(struct area *area, int columns);
bool area_holds(struct area area, int line, int column);

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_ACCENT, // keys, titles, the data of a chart
    STYLE_GOOD,
    STYLE_WARN,
    STYLE_BAD,
    STYLE_SCRIPT,
    STYLE_HEADING,
    STYLE_SELECTED,
    STYLE_FLAME, // the first of FLAME_STYLES
};

#define FLAME_STYLES 6

// After curses has started.
void draw_init(void);
// `unicode` if the terminal can show it, else `ascii`.
const char *glyph(const char *unicode, const char *ascii);

// Writes along one line.
struct pen {
    int line, column, end;
    bool selected; // whatever it writes has STYLE_SELECTED
};

// At the start of the area's `line`, from 0. Outside the area it writes nothing.
struct pen pen_at(struct area area, int line);
void pen_print(struct pen *pen, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// Exactly `width` columns: padded, or shortened in the middle.
void pen_left(struct pen *pen, enum style style, int width, const char *text);
void pen_right(struct pen *pen, enum style style, int width, const char *text);
// Repeats a character of one column, `count` times or to the end of the line.
void pen_repeat(struct pen *pen, enum style style, int count, const char *character);
// A bar of `width` columns, of which `fraction` is filled.
void pen_bar(struct pen *pen, enum style style, int width, double fraction);
// The last `width` of the values, scaled to their own range. NAN leaves a gap.
void pen_spark(struct pen *pen, enum style style, int width, const double *values, size_t count);

static inline int pen_room(const struct pen *pen)
{
    return MAX(0, pen->end - pen->column);
}

// Draws a rule with a title along the top, and gives the room below it.
struct area draw_pane(struct area area, const char *title);
// Wraps text at spaces, and gives the lines that it took.
int draw_paragraph(struct area area, enum style style, const char *text);
int paragraph_lines(const char *text, int width);
// A symbolized stack, with the frame `marked` (-1 for none) pointed at and in view.
void draw_stack(struct area area, struct stack *stack, int marked);

struct chart_point {
    int64_t time_ms;
    double value; // NAN is unknown
};

struct chart {
    const struct chart_point *points; // by rising time; any number
    size_t count;
    enum column_type type; // of the values, for the axis
    enum style style;
    bool from_zero;    // else the axis fits the values
    int64_t cursor_ms; // a moment to mark, or 0
};

// Values over time, with both axes. It wants 4 lines or more.
void draw_chart(struct area area, const struct chart *chart);
