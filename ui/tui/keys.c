// The keys and the mouse.
#include "tui/screen.h"

#include "tui/input.h"
#include "tui/terminal.h"

#include <curses.h>

#define WHEEL_ROWS 3

static void press_help(const struct draw_context *context, int key)
{
    (void)context, (void)key;
    help_open(screen_keys);
}

static void press_quit(const struct draw_context *context, int key)
{
    (void)context, (void)key;
    screen.ending = true;
}

static void filter_changed(const char *text)
{
    if (screen_panel())
        panel_set_filter(screen_panel(), text);
}

static void press_panel_key(const struct draw_context *context, int key)
{
    static const struct input_kind filter = {.prompt = "/", .changed = filter_changed};
    struct panel *panel = screen_panel();
    if (!panel)
        return;
    if (key == '/')
        input_open(&filter, context->filter ?: "");
    else if (key == 'u')
        panel_refresh(panel);
    else if (panel->listing)
        panel_sort_step(panel, (key == '>') - (key == '<'));
}

static void press_move(const struct draw_context *context, int key)
{
    (void)context;
    if (screen_panel())
        panel_move(screen_panel(), key_rows(key, screen_panel()->place.height));
}

static void press_screen_key(const struct draw_context *context, int key)
{
    (void)context;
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

static bool has_rows(const struct draw_context *context)
{
    return context->table && table_rows(context->table) > 1;
}

static bool has_rows_or_filter(const struct draw_context *context)
{
    return context->filter || has_rows(context);
}

static const struct view_key common_keys[] = {
    {.key = '/',
     .label = "filter",
     .help = "show only the rows that hold some text",
     .applies = has_rows_or_filter,
     .press = press_panel_key},
    {.key = '<',
     .name = "< >",
     .label = "sort",
     .help = "sort by another column",
     .applies = has_rows,
     .press = press_panel_key},
    {.key = '>', .press = press_panel_key},
    {.key = 'I', .help = "invert the order", .press = press_panel_key},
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
    {.key = 'u', .help = "run this report now", .press = press_panel_key},
    {.key = KEY_CTRL('L'), .press = press_screen_key},
    {.key = '?', .help = "this help", .press = press_help},
    {.key = 'q', .help = "leave the process as it was, and quit; also Ctrl-C", .press = press_quit},
};

void screen_keys(key_groups *groups)
{
    const struct panel *panel = screen_panel();
    if (panel)
        vec_push(groups, (struct key_group){.keys = panel->kind->keys, .count = panel->kind->key_count});
    if (screen.mode->add_keys)
        screen.mode->add_keys(groups);
    vec_push(groups, (struct key_group){.keys = common_keys, .count = COUNT_OF(common_keys)});
}

static void open_from(const struct draw_context *context, const struct panel_kind *kind)
{
    scoped_words word_list words = {0};
    if (screen_fill_words(kind->command ?: kind->words ?: "", context, &words))
        panel_refresh(screen_open(kind, &words));
}

static void act(const struct view_key *key)
{
    struct draw_context context =
        screen_panel() ? panel_draw_context(screen_panel()) : (struct draw_context){0};
    scoped_words word_list words = {0};
    if (key->press)
        key->press(&context, key->key);
    else if (key->opens)
        open_from(&context, key->opens);
    else if (screen_fill_words(key->command ?: "", &context, &words))
        key->question ? control_ask(&words, key->question) : control_send(&words, key);
}

static bool dispatch(int key)
{
    scoped_vec key_groups groups = {0};
    screen_keys(&groups);
    struct panel *panel = screen_panel();
    if (key == '\n' && panel && panel->kind->opens) {
        panel_move(panel, 0);
        act(&(struct view_key){.opens = panel->kind->opens});
        return true;
    }
    vec_each (group, &groups) {
        for (const struct view_key *bound = group->keys; group->count && bound < group->keys + group->count;
             bound++) {
            // A panel's own key handlers need its table, so skip them until it has arrived.
            bool premature = panel && group->keys == panel->kind->keys && bound->press && !panel->answer;
            if (bound->key == key && !premature) {
                if (panel && group->keys == panel->kind->keys) // the key is about this row
                    panel_move(panel, 0);
                act(bound);
                return true;
            }
        }
    }
    return false;
}

static void click_panel(struct panel *panel, int line, int column)
{
    struct draw_context context = panel_draw_context(panel);
    size_t row = panel->place.top + (size_t)line - 1;
    if (panel->kind->click)
        panel->kind->click(&context, line, column - panel->body.left);
    else if (!line)
        panel_sort_at(panel, column);
    else if (row == panel->place.selected && panel->place.pinned)
        dispatch('\n');
    else if (row < panel_rows(panel))
        panel_move(panel, (long)row - (long)panel->place.selected);
}

static void use_mouse(void)
{
    MEVENT event;
    struct panel *panel = screen_panel();
    if (getmouse(&event) != OK || input_is_open())
        return;
    for (int i = 0; i < WHEEL_ROWS && event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED); i++)
        dispatch(event.bstate & BUTTON4_PRESSED ? KEY_UP : KEY_DOWN);
    if (!(event.bstate & BUTTON1_PRESSED))
        return;
    if (panel && panel->answer && area_holds(panel->body, event.y, event.x))
        click_panel(panel, event.y - panel->body.top, event.x);
    vec_each (tab, &screen.tabs)
        if (area_holds(tab->label, event.y, event.x))
            tabs_show((size_t)(tab - screen.tabs.items));
}

// The key that another stands for, unless a panel has its own use for it.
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
