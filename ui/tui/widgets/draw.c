#include "tui/widgets/draw.h"

#include "base/templates.h"
#include "base/text.h"

#include <curses.h>
#include <langinfo.h>
#include <string.h>

#define DEFAULT_COLOUR (-1)

// The colours are mid-tones on the terminal's own background, so they read on a light one and a dark one.
static const struct look {
    short of_256, of_8;
    attr_t coloured, plain;
} looks[STYLE_FLAME + FLAME_STYLES] = {
    [STYLE_PLAIN] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [STYLE_FAINT] = {244, DEFAULT_COLOUR, A_NORMAL, A_NORMAL},
    [STYLE_STRONG] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_BOLD, A_BOLD},
    [STYLE_ACCENT] = {32, COLOR_CYAN, A_NORMAL, A_BOLD},
    [STYLE_GOOD] = {28, COLOR_GREEN, A_NORMAL, A_NORMAL},
    [STYLE_WARN] = {166, COLOR_MAGENTA, A_NORMAL, A_BOLD},
    [STYLE_BAD] = {197, COLOR_RED, A_BOLD, A_BOLD},
    [STYLE_SCRIPT] = {134, COLOR_MAGENTA, A_NORMAL, A_NORMAL},
    [STYLE_HEADING] = {DEFAULT_COLOUR, DEFAULT_COLOUR, A_BOLD | A_UNDERLINE, A_BOLD | A_UNDERLINE},
    [STYLE_SELECTED] = {25, COLOR_CYAN, A_NORMAL, A_REVERSE},
    [STYLE_FLAME] = {209, COLOR_YELLOW, A_NORMAL, A_UNDERLINE},
    {215, COLOR_RED, A_NORMAL, A_UNDERLINE},
    {221, COLOR_YELLOW, A_NORMAL, A_UNDERLINE},
    {216, COLOR_GREEN, A_NORMAL, A_UNDERLINE},
    {179, COLOR_YELLOW, A_NORMAL, A_UNDERLINE},
    {210, COLOR_MAGENTA, A_NORMAL, A_UNDERLINE},
};

static bool coloured, unicode_shown;

static void define_pair(short style)
{
    bool rich = COLORS >= 256;
    short colour = rich ? looks[style].of_256 : looks[style].of_8;
    if (style < STYLE_SELECTED)
        init_pair(style + 1, colour, DEFAULT_COLOUR);
    else // the colour is the background's
        init_pair(style + 1, !rich ? COLOR_BLACK : style == STYLE_SELECTED ? 231 : 16, colour);
}

void draw_init(void)
{
    unicode_shown = strcmp(nl_langinfo(CODESET), "UTF-8") == 0 && !text_starts(termname(), "vt") &&
                    strcmp(termname(), "linux") != 0;
    coloured =
        !*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (short style = 0; coloured && style < (short)COUNT_OF(looks); style++)
        define_pair(style);
}

const char *glyph(const char *unicode, const char *ascii)
{
    return unicode_shown ? unicode : ascii;
}

struct area area_take_top(struct area *area, int lines)
{
    struct area part = *area;
    part.height = MAX(0, MIN(lines, area->height));
    area->top += part.height;
    area->height -= part.height;
    return part;
}

struct area area_take_bottom(struct area *area, int lines)
{
    struct area part = *area;
    *area = area_take_top(&part, part.height - lines);
    return part;
}

struct area area_take_left(struct area *area, int columns)
{
    struct area part = *area;
    part.width = MAX(0, MIN(columns, area->width));
    area->left += part.width;
    area->width -= part.width;
    return part;
}

bool area_holds(struct area area, int line, int column)
{
    return line >= area.top && line < area.top + area.height && column >= area.left &&
           column < area.left + area.width;
}

struct pen pen_at(struct area area, int line)
{
    bool inside = line >= 0 && line < area.height;
    return (struct pen){
        .line = area.top + line, .column = area.left, .end = area.left + (inside ? area.width : 0)};
}

// A new string that this terminal can show.
static char *showable(const char *text)
{
    char *safe = text_printable(text), *out = safe;
    for (const char *in = safe; *in; in++) {
        if (unicode_shown || !(*in & 0x80))
            *out++ = *in;
        else if (*in & 0x40) // the first byte of a character
            *out++ = '?';
    }
    *out = '\0';
    return safe;
}

static void put(struct pen *pen, enum style style, const char *text, int columns)
{
    columns = MIN(columns, pen_room(pen));
    if (columns <= 0)
        return;
    scoped_free char *part = xasprintf("%.*s", (int)text_fit(text, (size_t)columns), text);
    style = pen->selected ? STYLE_SELECTED : style;
    attrset(coloured ? looks[style].coloured | COLOR_PAIR(style + 1) : looks[style].plain);
    mvaddstr(pen->line, pen->column, part);
    pen->column += (int)text_width(part);
}

void pen_print(struct pen *pen, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    scoped_free char *raw = xvasprintf(format, args);
    va_end(args);
    scoped_free char *text = showable(raw);
    put(pen, style, text, pen_room(pen));
}

void pen_repeat(struct pen *pen, enum style style, int count, const char *character)
{
    count = MAX(0, MIN(count, pen_room(pen)));
    scoped_free char *text = xcalloc((size_t)count + 1, strlen(character));
    for (int i = 0; i < count; i++)
        memcpy(text + (size_t)i * strlen(character), character, strlen(character) + 1);
    put(pen, style, text, count);
}

void pen_left(struct pen *pen, enum style style, int width, const char *text)
{
    width = MIN(width, pen_room(pen));
    scoped_free char *whole = showable(text);
    scoped_free char *safe = templates_fit(whole, (unsigned long)MAX(0, width));
    int end = pen->column + width, excess = (int)text_width(safe) - width;
    if (excess > 0 && width > 4) {
        // The end of a location or a path says as much as its start.
        put(pen, style, safe, width / 2);
        put(pen, style, glyph("…", "~"), 1);
        put(pen, style, safe + text_fit(safe, (size_t)(excess + width / 2) + 1), end - pen->column);
    } else {
        put(pen, style, safe, width);
    }
    pen_repeat(pen, style, end - pen->column, " ");
}

void pen_right(struct pen *pen, enum style style, int width, const char *text)
{
    scoped_free char *safe = showable(text);
    int padding = MAX(0, width - (int)text_width(safe));
    if (width > pen_room(pen)) { // part of a figure would be a wrong figure
        pen_repeat(pen, style, width, " ");
        return;
    }
    pen_repeat(pen, style, padding, " ");
    pen_left(pen, style, width - padding, safe);
}
