// Which sheets there are, and which is in front.
#include "tui/screen.h"

#include "base/text.h"

#include <string.h>

static struct tab *current_tab(void)
{
    return screen.tabs.count ? &screen.tabs.items[screen.current] : NULL;
}

struct sheet *screen_sheet(void)
{
    struct tab *tab = current_tab();
    if (screen.trail.count)
        return screen.trail.items[screen.trail.count - 1];
    while (tab && tab->sheets.count <= tab->current) {
        const struct sheet_kind *kind = tab->view->sheets[tab->sheets.count];
        word_list words = {0};
        screen_fill_words(kind->command ?: kind->words ?: "", NULL, &words);
        vec_push(&tab->sheets, sheet_create(kind, screen.target, &words));
    }
    return tab ? tab->sheets.items[tab->current] : NULL;
}

static void close_trail(void)
{
    while (screen.trail.count)
        sheet_close(screen.trail.items[--screen.trail.count]);
}

static void close_tab(struct tab *tab)
{
    vec_each (sheet, &tab->sheets)
        sheet_close(*sheet);
    vec_deinit(&tab->sheets);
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

void tabs_next_sheet(int step)
{
    struct tab *tab = current_tab();
    int count = 0;
    while (tab && tab->view->sheets[count])
        count++;
    close_trail();
    if (count)
        tab->current = (size_t)(((int)tab->current + step + count) % count);
}

static void age(struct sheet *sheet, bool controlled)
{
    if (controlled && sheet->kind->refresh != REFRESH_ON_REQUEST)
        sheet_refresh(sheet);
    sheet->stale |= sheet->kind->refresh == REFRESH_ON_TICK;
}

void tabs_age(bool controlled)
{
    vec_each (tab, &screen.tabs)
        vec_each (sheet, &tab->sheets)
            age(*sheet, controlled);
    vec_each (sheet, &screen.trail)
        age(*sheet, controlled);
}

void tabs_draw(struct area area)
{
    struct pen pen = pen_at(area, 0);
    int wanted = 0;
    vec_each (tab, &screen.tabs)
        wanted += (int)strlen(tab->view->name) + 4;
    vec_each (tab, &screen.tabs) {
        tab->label = (struct area){.top = pen.line, .left = pen.column, .height = 1};
        pen.selected = tab == current_tab();
        pen_print(&pen, STYLE_ACCENT, "%s%d", pen.selected ? "[" : " ", tab->view->digit);
        if (pen.selected || wanted <= area.width)
            pen_print(&pen, STYLE_PLAIN, " %s", tab->view->name);
        pen_print(&pen, STYLE_PLAIN, "%s", pen.selected ? "]" : " ");
        tab->label.width = pen.column - tab->label.left;
    }
}

struct sheet *screen_open(const struct sheet_kind *kind, word_list *words)
{
    return *vec_push(&screen.trail, sheet_create(kind, screen.target, words));
}

void screen_back(void)
{
    struct sheet *sheet = screen_sheet();
    if (sheet && sheet->filter)
        sheet_set_filter(sheet, "");
    else if (screen.trail.count)
        sheet_close(screen.trail.items[--screen.trail.count]);
}

// A new string, or NULL if the row has no such cell.
static char *cell_word(const char *key, const struct scene *scene)
{
    int index = scene && scene->table ? table_column(scene->table, key) : -1;
    if (index < 0)
        return strcmp(key, "pid") == 0 ? xasprintf("%d", screen.pid) : NULL;
    enum column_type type = scene->table->columns.items[index]->type;
    const union cell *row = type < COLUMN_LOCATION ? scene->cells : scene->row;
    if (!row || !cell_is_known(type, row[index]))
        return NULL;
    if (type == COLUMN_COUNT || type == COLUMN_BYTES)
        return cell_format(COLUMN_ID, row[index]);
    return type == COLUMN_TEXT ? xstrdup(row[index].text) : cell_format(type, row[index]);
}

bool screen_fill_words(const char *command, const struct scene *scene, word_list *words)
{
    words_split(command, words, &(struct error){0});
    vec_each (word, words) {
        if (**word != '{' || !text_ends(*word, "}"))
            continue;
        scoped_free char *key = xasprintf("%.*s", (int)strlen(*word) - 2, *word + 1);
        char *value = cell_word(key, scene);
        if (!value)
            return false;
        free(*word);
        *word = value;
    }
    return true;
}
