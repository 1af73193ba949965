// The two bottom lines: where you are or what is going on, and the keys or the prompt.
#include "tui/screen.h"

#include "base/text.h"
#include "tui/input.h"

#include <string.h>

#define MESSAGE_LINES_MAX 4
#define BAR_COLUMNS 12

static void draw_progress(struct pen pen)
{
    static const char *const spinner[] = {"⠋", "⠙", "⠸", "⠴", "⠦", "⠇"}, *const plain[] = {"|", "/", "-",
                                                                                           "\\"};
    struct jobs_progress progress = jobs_progress();
    uint64_t frame = progress.waited_ms / 100;
    pen_print(&pen, STYLE_ACCENT, " %s ",
              glyph(spinner[frame % COUNT_OF(spinner)], plain[frame % COUNT_OF(plain)]));
    pen_print(&pen, STYLE_PLAIN, "%s  ", *progress.what ? progress.what : "working");
    if (progress.total) {
        double fraction = MIN(1, (double)progress.done / (double)progress.total);
        pen_bar(&pen, STYLE_ACCENT, BAR_COLUMNS, fraction);
        pen_print(&pen, STYLE_PLAIN, " %.0f%%  ", fraction * 100);
    }
    pen_print(&pen, STYLE_FAINT, "%s  Esc cancels", format_duration((double)progress.waited_ms).text);
}

static void draw_title(struct pen *pen, const struct panel *panel)
{
    const struct panel_kind *kind = panel->kind;
    pen_print(pen, STYLE_FAINT, " %s", glyph("›", ">"));
    if (kind->title)
        pen_print(pen, STYLE_STRONG, " %s", kind->title);
    scoped_words word_list pattern = {0};
    words_split(kind->command ?: kind->words ?: "", &pattern, ERROR_LOGGED);
    for (size_t i = 0; i < panel->words.count; i++)
        if (!kind->title || (i < pattern.count && *pattern.items[i] == '{'))
            pen_print(pen, STYLE_STRONG, " %s", panel->words.items[i]);
}

static void draw_breadcrumbs(struct pen pen, const struct panel *panel)
{
    scoped_free char *position = xasprintf("%s of %s ", format_count((int64_t)panel->place.selected + 1).text,
                                           format_count((int64_t)panel_rows(panel)).text);
    int reserved = panel_rows(panel) && !panel->kind->draw_body ? (int)strlen(position) + 1 : 0;
    const struct tab *tab = screen.tabs.count ? &screen.tabs.items[screen.current] : NULL;
    pen.end -= reserved;
    for (size_t i = 0; tab && tab->view->panels[i]; i++) {
        const char *title = tab->view->panels[i]->title ?: tab->view->panels[i]->command ?: tab->view->name;
        if (i == tab->current)
            pen_print(&pen, STYLE_STRONG, tab_panel_count(tab) > 1 ? " [%s]" : " %s", title);
        else if (!screen.trail.count && panel_kind_applies(tab->view->panels[i]))
            pen_print(&pen, STYLE_FAINT, "  %s ", title);
    }
    for (size_t i = screen.trail.count - MIN(screen.trail.count, 2); i < screen.trail.count; i++)
        draw_title(&pen, screen.trail.items[i]);
    if (panel->filter)
        pen_print(&pen, STYLE_WARN, "  /%s", panel->filter);
    pen.column = MAX(pen.column, pen.end);
    pen.end += reserved;
    pen_right(&pen, STYLE_FAINT, reserved, reserved ? position : "");
}

static void draw_hint(struct pen *pen, const char *name, const char *label)
{
    if ((int)(text_width(name) + text_width(label)) + 3 > pen_room(pen))
        return;
    pen_print(pen, STYLE_ACCENT, " %s", name);
    pen_print(pen, STYLE_PLAIN, " %s ", label);
}

// A key that opens the selected row needs one, with the cells that its command takes.
static bool can_open(const struct panel_kind *kind, const struct draw_context *context)
{
    scoped_words word_list words = {0};
    return screen_fill_words(kind->command ?: kind->words ?: "", context, &words);
}

static void draw_group(struct pen *pen, const struct key_group *group, const struct draw_context *context)
{
    for (size_t i = 0; !group->unhinted && i < group->count; i++) {
        const struct view_key *key = &group->keys[i];
        if (key->label && (!key->applies || key->applies(context)) &&
            (!key->opens || can_open(key->opens, context)))
            draw_hint(pen, key_title(key).text, key->label);
    }
}

// The keys that every panel has come before the mode's, which are the first to go on a narrow screen.
static void draw_keys(struct pen pen, const struct panel *panel)
{
    scoped_vec key_groups groups = {0};
    int reserved = (int)strlen(" q quit ");
    struct draw_context context = panel ? panel_draw_context(panel) : (struct draw_context){0};
    screen_keys(&groups);
    pen.end -= reserved;
    draw_hint(&pen, "?", "help");
    if (screen.trail.count)
        draw_hint(&pen, "Esc", "back");
    if (panel && panel->kind->opens && can_open(panel->kind->opens, &context))
        draw_hint(&pen, "Enter", "open");
    if (!screen.trail.count && screen.tabs.count && tab_panel_count(&screen.tabs.items[screen.current]) > 1)
        draw_hint(&pen, "v", "show");
    for (size_t i = 0; i + 1 < groups.count; i++) {
        draw_group(&pen, &groups.items[i], &context);
        if (i == 0 && panel && !panel->kind->draw_body)
            draw_group(&pen, &groups.items[groups.count - 1], &context);
    }
    pen.end += reserved;
    draw_hint(&pen, "q", "quit");
}

static void draw_message(struct area *area)
{
    struct area lines =
        area_take_bottom(area, MIN(MESSAGE_LINES_MAX, paragraph_lines(screen.message, area->width - 1)));
    area_take_left(&lines, 1);
    draw_paragraph(lines, screen.message_style, screen.message);
}

void footer_draw(struct area *area)
{
    const struct panel *panel = screen_panel();
    struct area last = area_take_bottom(area, 1);
    if (input_is_open())
        input_draw(last);
    else
        draw_keys(pen_at(last, 0), panel);
    if (screen_is_busy())
        draw_progress(pen_at(area_take_bottom(area, 1), 0));
    else if (!screen.message && panel)
        draw_breadcrumbs(pen_at(area_take_bottom(area, 1), 0), panel);
    if (screen.message)
        draw_message(area);
}
