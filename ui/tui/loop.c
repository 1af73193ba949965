// The screen's thread: draw, wait, read the keys.
#include "base/clock.h"
#include "base/log.h"
#include "tui/input.h"
#include "tui/screen.h"
#include "tui/terminal.h"

#include <curses.h>
#include <unistd.h>

#define BUSY_FRAME_MS 100
#define IDLE_FRAME_MS 500

static void draw(void)
{
    struct area area = {.height = LINES, .width = COLS};
    if (clock_now_ms() > screen.message_until_ms)
        free(TAKE(screen.message));
    erase();
    screen.mode->draw_header(&area);
    footer_draw(&area);
    if (screen_panel())
        panel_draw(screen_panel(), area);
    input_place_cursor();
    refresh();
}

static void run(void)
{
    for (struct jobs_news news = {0}; !screen.ending && !news.ending;) {
        screen.mode->update(news.ticked);
        draw();
        if (screen_panel()) // now that it knows which rows are in view
            panel_update(screen_panel(), screen.frozen);
        news = jobs_wait(jobs_progress().waited_ms ? BUSY_FRAME_MS : IDLE_FRAME_MS);
        if (news.notice)
            screen_say(STYLE_WARN, "%s", news.notice);
        free(news.notice);
        screen.ending |= !terminal_serve();
        for (int key; !screen.ending && (key = getch()) != ERR;)
            screen_press(key);
    }
    input_close();
    if (!isendwin())
        endwin(); // at once: the core may be in the middle of something long
}

bool screen_run(struct inspection *inspection, const struct screen_mode *mode, struct error *err)
{
    screen = (struct screen){.mode = mode};
    bool shares_terminal = isatty(STDERR_FILENO);
    if (shares_terminal)
        log_hold();
    bool ok = jobs_run(inspection, run, mode->forget, err);
    if (shares_terminal)
        log_release();
    tabs_close_all();
    free(TAKE(screen.message));
    free(TAKE(screen.wanted_command));
    free(TAKE(screen.wanted_filter));
    return ok;
}
