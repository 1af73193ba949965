// Which panels there are, and which is in front.
#include "tui/screen.h"

#include "base/text.h"

#include <string.h>

#define BUSY_AFTER_MS 300
#define NAME_LETTERS_MIN 4
#define NAME_LETTERS_MAX 12

static struct tab *current_tab(void)
{
    return screen.tabs.count ? &screen.tabs.items[screen.current] : NULL;
}

struct panel *screen_panel(void)
{
    struct tab *tab = current_tab();
    if (screen.trail.count)
        return screen.trail.items[screen.trail.count - 1];
    while (tab && tab->panels.count <= tab->current) {
        const struct panel_kind *kind = tab->view->panels[tab->panels.count];
        word_list words = {0};
        screen_fill_words(kind->command ?: kind->words ?: "", NULL, &words);
        struct panel *panel = *vec_push(&tab->panels, panel_create(kind, screen.target, &words));
        panel->asked |= screen.saved;
    }
    return tab ? tab->panels.items[tab->current] : NULL;
}

static void close_trail(void)
{
    while (screen.trail.count)
        panel_close(screen.trail.items[--screen.trail.count]);
}

static void close_tab(struct tab *tab)
{
    vec_each (panel, &tab->panels)
        panel_close(*panel);
    vec_deinit(&tab->panels);
}

void tabs_set(const struct view *const *views, size_t count)
{
    const struct view *front = screen.tabs.count ? current_tab()->view : NULL;
    scoped_vec __typeof__(screen.tabs) old = screen.tabs;
    screen.tabs = (__typeof__(screen.tabs)){0};
    screen.current = 0;
    for (size_t i = 0; i < count; i++) {
        struct tab *tab = vec_push(&screen.tabs, (struct tab){.view = views[i]});
        vec_each (kept, &old) {
            if (kept->view == views[i]) {
                *tab = *kept;
                *kept = (struct tab){0};
            }
        }
        screen.current = views[i] == front ? i : screen.current;
    }
    vec_each (tab, &old)
        close_tab(tab);
}

void tabs_close_all(void)
{
    close_trail();
    vec_deinit(&screen.trail);
    tabs_set(NULL, 0);
}

void tabs_show(size_t index)
{
    close_trail();
    screen.current = index;
}

void tabs_next_panel(int step)
{
    struct tab *tab = current_tab();
    int count = 0;
    while (tab && tab->view->panels[count])
        count++;
    close_trail();
    for (int tries = 0; tries < count && (!tries || !panel_kind_applies(tab->view->panels[tab->current]));
         tries++)
        tab->current = (size_t)(((int)tab->current + step + count) % count);
}

size_t tab_panel_count(const struct tab *tab)
{
    size_t count = 0;
    for (const struct panel_kind *const *kind = tab->view->panels; *kind; kind++)
        count += panel_kind_applies(*kind);
    return count;
}

static void age(struct panel *panel, bool controlled)
{
    if (controlled && panel->kind->refresh != REFRESH_ON_REQUEST)
        panel_refresh(panel);
    panel->stale |= panel->kind->refresh == REFRESH_ON_TICK;
}

void tabs_age(bool controlled)
{
    vec_each (tab, &screen.tabs)
        vec_each (panel, &tab->panels)
            age(*panel, controlled);
    vec_each (panel, &screen.trail)
        age(*panel, controlled);
}

// The columns that the tabs take if each name but the current one is cut to `letters`.
static int tabs_width(int letters)
{
    int width = 1;
    vec_each (tab, &screen.tabs) {
        int length = (int)strlen(tab->view->name);
        width += 3 + (tab == current_tab() ? length : MIN(length, letters));
    }
    return width;
}

void tabs_draw(struct area area)
{
    struct pen pen = pen_at(area, 0);
    int letters = NAME_LETTERS_MAX;
    while (letters >= NAME_LETTERS_MIN && tabs_width(letters) > area.width)
        letters--;
    bool roomy = tabs_width(NAME_LETTERS_MAX) + (int)screen.tabs.count - 1 <= area.width;
    vec_each (tab, &screen.tabs) {
        tab->label = (struct area){.top = pen.line, .left = pen.column, .height = 1};
        pen.selected = tab == current_tab();
        pen_print(&pen, STYLE_ACCENT, "%s%d", pen.selected ? "[" : " ", tab->view->digit);
        if (pen.selected || letters >= NAME_LETTERS_MIN)
            pen_print(&pen, STYLE_PLAIN, " %.*s", pen.selected ? NAME_LETTERS_MAX : letters, tab->view->name);
        pen_print(&pen, STYLE_PLAIN, "%s", pen.selected ? "]" : roomy ? " " : "");
        tab->label.width = pen.column - tab->label.left;
    }
}

struct panel *screen_open(const struct panel_kind *kind, word_list *words)
{
    return *vec_push(&screen.trail, panel_create(kind, screen.target, words));
}

void screen_open_command(word_list *words)
{
    static const struct panel_kind typed = {.command = "", .refresh = REFRESH_ON_REQUEST};
    panel_refresh(screen_open(&typed, words));
}

// A number is a limit of rows, which a panel has no need of.
static bool shows_command(const struct panel_kind *kind, const char *command)
{
    const char *own = kind->command ?: kind->title ?: "";
    size_t length = strcspn(command, "0123456789");
    length -= command[length] && length;
    return strlen(own) == length && strncmp(own, command, length) == 0 && !strstr(command, "0x");
}

void tabs_show_command(const char *command, const char *filter)
{
    vec_each (tab, &screen.tabs) {
        for (size_t i = 0; tab->view->panels[i]; i++) {
            if (!shows_command(tab->view->panels[i], command))
                continue;
            tabs_show((size_t)(tab - screen.tabs.items));
            tab->current = i;
            panel_set_filter(screen_panel(), filter ?: "");
            panel_refresh(screen_panel());
            return;
        }
    }
    scoped_words word_list words = {0};
    if (words_split(command, &words, ERROR_LOGGED))
        screen_open_command(&words);
}

void screen_back(void)
{
    struct panel *panel = screen_panel();
    if (panel && panel->filter)
        panel_set_filter(panel, "");
    else if (screen.trail.count)
        panel_close(screen.trail.items[--screen.trail.count]);
}

// A new string, or NULL if the row has no such cell.
static char *cell_word(const char *key, const struct draw_context *context)
{
    int index = context && context->table ? table_column(context->table, key) : -1;
    if (index < 0)
        return strcmp(key, "pid") == 0 ? xasprintf("%d", screen.pid) : NULL;
    enum column_type type = context->table->columns.items[index]->type;
    const union cell *row = type < COLUMN_LOCATION ? context->cells : context->row;
    if (!row || !cell_is_known(type, row[index]))
        return NULL;
    if (type == COLUMN_COUNT || type == COLUMN_BYTES)
        return cell_format(COLUMN_ID, row[index]);
    return type == COLUMN_TEXT ? xstrdup(row[index].text) : cell_format(type, row[index]);
}

bool screen_fill_words(const char *command, const struct draw_context *context, word_list *words)
{
    words_split(command, words, ERROR_LOGGED);
    vec_each (word, words) {
        if (**word != '{' || !text_ends(*word, "}"))
            continue;
        scoped_free char *key = xasprintf("%.*s", (int)strlen(*word) - 2, *word + 1);
        char *value = cell_word(key, context);
        if (!value)
            return false;
        free(*word);
        *word = value;
    }
    return true;
}

bool screen_is_busy(void)
{
    return jobs_progress().waited_ms >= BUSY_AFTER_MS;
}
