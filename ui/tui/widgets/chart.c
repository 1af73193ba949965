// Bars, sparklines and charts.
#include "tui/widgets/draw.h"

#include "base/units.h"

#include <math.h>

#define AXIS_COLUMNS 8
// A change of less than this part of the value is not drawn to the full height: noise must look flat.
#define LEAST_RANGE 0.02

struct range {
    double low, high;
};

// `eighths` is 0 to 8.
static const char *column_glyph(int eighths)
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const ascii[] = {" ", "_", ".", ",", "-", "=", "+", "*", "#"};
    return glyph(blocks[eighths], ascii[eighths]);
}

void pen_bar(struct pen *pen, enum style style, int width, double fraction)
{
    static const char *const parts[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    int eighths = fraction > 0 ? (int)ceil(fmin(fraction, 1) * width * 8) : 0;
    for (int i = 0; i < width; i++, eighths -= 8)
        pen_repeat(pen, style, 1, glyph(parts[MAX(0, MIN(8, eighths))], eighths > 0 ? "#" : " "));
}

static struct range range_of(const double *values, size_t count)
{
    struct range range = {NAN, NAN};
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            range = (struct range){fmin(range.low, values[i]), fmax(range.high, values[i])};
    range.high = fmax(range.high, range.low + fmax(1, fabs(range.high) * LEAST_RANGE));
    return range;
}

// From 1 to `steps`, or 0 for what is unknown.
static int level_of(double value, struct range range, int steps)
{
    return isfinite(value) ? 1 + (int)lround((value - range.low) / (range.high - range.low) * (steps - 1))
                           : 0;
}

void pen_spark(struct pen *pen, enum style style, int width, const double *values, size_t count)
{
    size_t shown = MIN(count, (size_t)MAX(0, width));
    pen_repeat(pen, style, width - (int)shown, " ");
    if (!shown)
        return;
    values += count - shown;
    struct range range = range_of(values, shown);
    for (size_t i = 0; i < shown; i++) // not to the top, so that rows do not run together
        pen_repeat(pen, style, 1, column_glyph(level_of(values[i], range, 7)));
}

static int column_of(const struct chart *chart, int64_t time_ms, int width)
{
    double first = (double)chart->points[0].time_ms, last = (double)chart->points[chart->count - 1].time_ms;
    return last > first
               ? (int)lround(fmax(0, fmin(1, ((double)time_ms - first) / (last - first))) * (width - 1))
               : 0;
}

// A column shows the highest of its points, and with none, the point before it.
static double *resample(const struct chart *chart, int width)
{
    double *values = xcalloc((size_t)width, sizeof *values), held = NAN;
    size_t next = 0;
    for (int column = 0; column < width; column++) {
        size_t first = next;
        values[column] = held;
        for (; next < chart->count && column_of(chart, chart->points[next].time_ms, width) <= column;
             next++) {
            held = chart->points[next].value;
            values[column] = next == first ? held : fmax(values[column], held);
        }
    }
    return values;
}

static void draw_axis(struct area area, enum column_type type, struct range range)
{
    for (int line = 0; line < area.height; line++) {
        bool labelled = line == 0 || line == area.height - 1;
        double value = line ? range.low : range.high;
        scoped_free char *label = cell_format(type, !isfinite(value)     ? cell_unknown(type)
                                                    : type < COLUMN_REAL ? (union cell)NUMBER(llround(value))
                                                                         : (union cell)REAL(value));
        struct pen pen = pen_at(area, line);
        pen_right(&pen, STYLE_FAINT, area.width - 1, labelled ? label : "");
        pen_print(&pen, STYLE_FAINT, "%s", labelled ? glyph("┤", "+") : glyph("│", "|"));
    }
}

static void draw_times(struct area area, const struct chart *chart)
{
    int64_t first = chart->points[0].time_ms, last = chart->points[chart->count - 1].time_ms;
    struct pen pen = pen_at(area, 0);
    pen_print(&pen, STYLE_FAINT, "0");
    pen_right(&pen, STYLE_FAINT, pen_room(&pen), format_duration((double)(last - first)).text);
    if (!chart->cursor_ms)
        return;
    pen.column = area.left + column_of(chart, chart->cursor_ms, area.width);
    pen_print(&pen, STYLE_WARN, "%s", glyph("▲", "^"));
}

void draw_chart(struct area area, const struct chart *chart)
{
    struct area times = area_take_bottom(&area, 1), axis = area_take_left(&area, AXIS_COLUMNS + 1);
    area_take_left(&times, axis.width);
    if (!chart->count || area.width < 2 || area.height < 1)
        return;
    scoped_free double *values = resample(chart, area.width);
    struct range range = range_of(values, (size_t)area.width);
    range.low = chart->from_zero ? fmin(0, range.low) : range.low;
    draw_axis(axis, chart->type, range);
    draw_times(times, chart);
    int cursor = chart->cursor_ms ? column_of(chart, chart->cursor_ms, area.width) : -1;
    for (int line = 0; line < area.height; line++) {
        struct pen pen = pen_at(area, line);
        for (int column = 0; column < area.width; column++) {
            int eighths = level_of(values[column], range, area.height * 8) - (area.height - 1 - line) * 8;
            pen_repeat(&pen, column == cursor ? STYLE_WARN : chart->style, 1,
                       column_glyph(MAX(0, MIN(8, eighths))));
        }
    }
}
