#include "tui/tui.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/console.h"
#include "report/command.h"

#include <curses.h>
#include <string.h>
#include <unistd.h>

#define STACK_LINES 8

struct screen {
    struct inspection *inspection;
    struct table sites;
    size_t selected;
    char *message;
};

static void put(int line, attr_t style, const char *text)
{
    scoped_free char *safe = text_printable(text);
    attrset(style);
    mvaddnstr(line, 0, safe, (int)text_fit(safe, (size_t)COLS));
}

static void draw_site(const struct screen *screen, size_t row, int line)
{
    const struct table *table = &screen->sites;
    const union cell *cells = table_row(table, row);
    scoped_free char *live = cell_format(COLUMN_BYTES, cells[table_column(table, "live_bytes")]);
    scoped_free char *blocks = cell_format(COLUMN_COUNT, cells[table_column(table, "live_blocks")]);
    struct stack *stack = cells[table_column(table, "frames")].stack;
    scoped_free char *text =
        xasprintf("%c%8s %12s  %s", row == screen->selected ? '>' : ' ', live, blocks, stack_location(stack));
    put(line, row == screen->selected ? A_REVERSE : A_NORMAL, text);
    for (size_t i = 0; row == screen->selected && i < MIN(STACK_LINES, stack_frames(stack)->count); i++) {
        scoped_free char *frame = frame_describe(&stack->frames.items[i]);
        put(LINES - STACK_LINES - 1 + (int)i, A_NORMAL, frame);
    }
}

static void draw(struct screen *screen)
{
    const struct snapshot *snapshot = &screen->inspection->targets.items[0]->snapshot;
    struct command_options options = {.default_limit = (size_t)MAX(1, LINES - STACK_LINES - 4),
                                      .stale = true};
    struct error err;
    table_deinit(&screen->sites);
    erase();
    if (!command_run_line(screen->inspection, "sites", options, &screen->sites, &err))
        put(2, A_NORMAL, err.message);
    scoped_free char *title = xasprintf(" meminspect  %d  RSS %s  bt %u  %s  %s", snapshot->pid,
                                        format_size((double)snapshot->rss_bytes).text, snapshot->depth,
                                        snapshot->ended, snapshot->command);
    put(0, A_BOLD, title);
    put(1, A_BOLD, "     LIVE       BLOCKS  LOCATION");
    screen->selected = MIN(screen->selected, MAX(1, table_rows(&screen->sites)) - 1);
    for (size_t row = 0; row < table_rows(&screen->sites); row++)
        draw_site(screen, row, 2 + (int)row);
    put(LINES - 1, A_BOLD, screen->message ?: " + - depth  r reset  T trim  q quit");
    refresh();
}

static void control(struct screen *screen, const char *line)
{
    scoped_table struct table table = {0};
    struct error err;
    free(screen->message);
    bool ok = command_run_line(screen->inspection, line, (struct command_options){0}, &table, &err);
    screen->message = ok ? cell_format(COLUMN_TABLE, (union cell){.table = &table}) : xstrdup(err.message);
}

static void press(struct screen *screen, int key)
{
    unsigned depth = screen->inspection->targets.items[0]->snapshot.depth;
    scoped_free char *bt =
        xasprintf("bt %u", key == '+' ? MIN(depth + 1, REGION_DEPTH_MAX) : MAX(depth, 1) - 1);
    if (key == '+' || key == '-')
        control(screen, bt);
    else if (key == 'r' || key == 'T')
        control(screen, key == 'r' ? "reset" : "trim");
    else if (key == KEY_DOWN || key == 'j')
        screen->selected++;
    else if (key == KEY_UP || key == 'k')
        screen->selected -= screen->selected > 0;
    screen->inspection->quitting |= key == 'q';
}

static bool run(struct inspection *inspection, struct error *err)
{
    struct screen screen = {.inspection = inspection};
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal)
        return error_set(err, "this terminal is not one that ncurses knows; set TERM, or use --batch");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    while (!inspection->quitting && !console_signal()) {
        draw(&screen);
        inspection_poll(inspection, STDIN_FILENO, UINT64_MAX);
        for (int key; (key = getch()) != ERR;)
            press(&screen, key);
    }
    endwin();
    delscreen(terminal);
    table_deinit(&screen.sites);
    free(screen.message);
    return true;
}

const struct frontend tui_frontend = {.run = run};
