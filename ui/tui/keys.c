// The keys and the mouse.
#include "tui/screen.h"

#include "tui/input.h"
#include "tui/terminal.h"

#include <curses.h>

#define WHEEL_ROWS 3

static void press_help(const struct scene *scene, int key)
{
    (void)scene, (void)key;
    help_open();
}

static void press_quit(const struct scene *scene, int key)
{
    (void)scene, (void)key;
    screen.ending = true;
}

static void filter_changed(const char *text)
{
    if (screen_sheet())
        sheet_set_filter(screen_sheet(), text);
}

static void press_sheet_key(const struct scene *scene, int key)
{
    static const struct input_kind filter = {.prompt = "/", .changed = filter_changed};
    struct sheet *sheet = screen_sheet();
    if (!sheet)
        return;
    if (key == '/')
        input_open(&filter, scene->filter ?: "");
    else if (key == 'u')
        sheet_refresh(sheet);
    else if (sheet->listing)
        sheet_sort_step(sheet, (key == '>') - (key == '<'));
}

static void press_move(const struct scene *scene, int key)
{
    (void)scene;
    if (screen_sheet())
        sheet_move(screen_sheet(), key_rows(key, screen_sheet()->place.height));
}

static void press_screen_key(const struct scene *scene, int key)
{
    (void)scene;
    if (key == KEY_ESCAPE) {
        screen_back();
    } else if (key == KEY_CTRL('L')) {
        clearok(curscr, true);
    } else {
        screen.frozen = !screen.frozen;
        screen_say(STYLE_PLAIN, screen.frozen ? "the screen is frozen, the process is not; Space goes on"
                                              : "the screen follows the process again");
    }
}

static const struct view_key common_keys[] = {
    {.key = '/',
     .label = "filter",
     .help = "show only the rows that hold some text",
     .press = press_sheet_key},
    {.key = '<', .name = "< >", .label = "sort", .help = "sort by another column", .press = press_sheet_key},
    {.key = '>', .press = press_sheet_key},
    {.key = 'I', .help = "invert the order", .press = press_sheet_key},
    {.key = KEY_DOWN, .name = "Up Down", .help = "move; also k and j", .press = press_move},
    {.key = KEY_UP, .press = press_move},
    {.key = KEY_NPAGE, .name = "PgUp PgDn", .help = "move by a page", .press = press_move},
    {.key = KEY_PPAGE, .press = press_move},
    {.key = KEY_HOME, .name = "Home End", .help = "go to the first or the last row", .press = press_move},
    {.key = KEY_END, .press = press_move},
    {.key = KEY_ESCAPE,
     .name = "Esc",
     .help = "cancel slow work, clear the filter, or go back",
     .press = press_screen_key},
    {.key = ' ', .name = "Space", .help = "freeze the screen, or go on", .press = press_screen_key},
    {.key = 'u', .help = "run this report now", .press = press_sheet_key},
    {.key = KEY_CTRL('L'), .press = press_screen_key},
    {.key = '?', .help = "this help", .press = press_help},
    {.key = 'q', .help = "leave the process as it was, and quit; also Ctrl-C", .press = press_quit},
};

void screen_keys(key_groups *groups)
{
    const struct sheet *sheet = screen_sheet();
    if (sheet)
        vec_push(groups, (struct key_group){.keys = sheet->kind->keys, .count = sheet->kind->key_count});
    if (screen.mode->add_keys)
        screen.mode->add_keys(groups);
    vec_push(groups, (struct key_group){.keys = common_keys, .count = COUNT_OF(common_keys)});
}

struct short_text key_title(const struct view_key *key)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "%s", key->name ?: keyname(key->key) ?: "");
    return name;
}

static void open_from(const struct scene *scene, const struct sheet_kind *kind)
{
    scoped_words word_list words = {0};
    if (screen_fill_words(kind->command ?: kind->words ?: "", scene, &words))
        sheet_refresh(screen_open(kind, &words));
}

static void act(const struct view_key *key)
{
    struct scene scene = screen_sheet() ? sheet_scene(screen_sheet()) : (struct scene){0};
    scoped_words word_list words = {0};
    if (key->press)
        key->press(&scene, key->key);
    else if (key->opens)
        open_from(&scene, key->opens);
    else if (screen_fill_words(key->command ?: "", &scene, &words))
        control_send(&words, key);
}

static bool dispatch(int key)
{
    scoped_vec key_groups groups = {0};
    screen_keys(&groups);
    struct sheet *sheet = screen_sheet();
    if (key == '\n' && sheet && sheet->kind->opens) {
        sheet_move(sheet, 0);
        act(&(struct view_key){.opens = sheet->kind->opens});
        return true;
    }
    vec_each (group, &groups) {
        for (const struct view_key *bound = group->keys; group->count && bound < group->keys + group->count;
             bound++) {
            // A sheet's own hooks count on its table.
            bool premature = sheet && group->keys == sheet->kind->keys && bound->press && !sheet->answer;
            if (bound->key == key && !premature) {
                if (sheet && group->keys == sheet->kind->keys) // the key is about this row
                    sheet_move(sheet, 0);
                act(bound);
                return true;
            }
        }
    }
    return false;
}

static void click_sheet(struct sheet *sheet, int line, int column)
{
    struct scene scene = sheet_scene(sheet);
    size_t row = sheet->place.top + (size_t)line - 1;
    if (sheet->kind->click)
        sheet->kind->click(&scene, line, column - sheet->body.left);
    else if (!line)
        sheet_sort_at(sheet, column);
    else if (row == sheet->place.selected && sheet->place.pinned)
        dispatch('\n');
    else if (row < sheet_rows(sheet))
        sheet_move(sheet, (long)row - (long)sheet->place.selected);
}

static void use_mouse(void)
{
    MEVENT event;
    struct sheet *sheet = screen_sheet();
    if (getmouse(&event) != OK || input_is_open())
        return;
    for (int i = 0; i < WHEEL_ROWS && event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED); i++)
        dispatch(event.bstate & BUTTON4_PRESSED ? KEY_UP : KEY_DOWN);
    if (!(event.bstate & BUTTON1_PRESSED))
        return;
    if (sheet && sheet->answer && area_holds(sheet->body, event.y, event.x))
        click_sheet(sheet, event.y - sheet->body.top, event.x);
    vec_each (tab, &screen.tabs)
        if (area_holds(tab->label, event.y, event.x))
            tabs_show((size_t)(tab - screen.tabs.items));
}

// The key that another stands for, unless a sheet has its own use for it.
static int alias_of(int key)
{
    static const int aliases[][2] = {
        {'j', KEY_DOWN},      {'k', KEY_UP},    {'h', KEY_LEFT}, {'l', KEY_RIGHT},
        {KEY_ENTER, '\n'},    {KEY_F(1), '?'},  {KEY_F(3), '/'}, {KEY_F(4), '/'},
        {KEY_F(6), '>'},      {KEY_F(10), 'q'}, {'=', '+'},      {KEY_BACKSPACE, KEY_ESCAPE},
        {KEY_CTRL('C'), 'q'},
    };
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (aliases[i][0] == key)
            return aliases[i][1];
    return ERR;
}

void screen_press(int key)
{
    if (key == KEY_RESIZE)
        return;
    free(TAKE(screen.message));
    if (control_answer(key))
        return;
    if (key == KEY_MOUSE)
        use_mouse();
    else if (input_press(key))
        return;
    else if ((key == KEY_ESCAPE || key == KEY_CTRL('C')) && screen_is_busy() && jobs_cancel(NULL))
        screen_say(STYLE_PLAIN, "cancelled");
    else if (!dispatch(key))
        dispatch(alias_of(key));
}
