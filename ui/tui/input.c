#include "tui/input.h"

#include "base/text.h"
#include "shell/prompt.h"
#include "tui/terminal.h"

#include <curses.h>
#include <readline/readline.h>

#define NEXT_KEY_MS 1000 // for the few readline commands that ask for their next key themselves

static struct {
    const struct input_kind *kind; // NULL while it is closed
    VEC(unsigned char) bytes;      // for readline to read
    size_t next;
    int cursor_line, cursor_column;
} input;

// Curses has decoded the key; readline, and the user's bindings, want what the terminal sent.
static void queue_key(int key)
{
    scoped_free char *sequence = key >= KEY_MIN ? keybound(key, 0) : NULL;
    if (key < KEY_MIN)
        vec_push(&input.bytes, (unsigned char)key);
    for (const char *byte = sequence; byte && *byte; byte++)
        vec_push(&input.bytes, (unsigned char)*byte);
}

static int has_bytes(void)
{
    return input.next < input.bytes.count;
}

static int next_byte(FILE *unused)
{
    (void)unused;
    if (!has_bytes()) {
        timeout(NEXT_KEY_MS);
        int key = getch();
        nodelay(stdscr, true);
        queue_key(key == ERR || key >= KEY_MIN ? KEY_CTRL('G') : key);
    }
    return input.bytes.items[input.next++];
}

static void draw_later(void)
{
}

static void list_matches(char **matches, int count, int longest)
{
    (void)longest;
    scoped_free char *all = xstrdup(matches[1]);
    for (int i = 2; i <= count; i++)
        text_append(&all, "  %s", matches[i]);
    input.kind->offer(all);
}

static void take_line(char *typed)
{
    scoped_free char *line = typed;
    const struct input_kind *kind = input.kind;
    input_close();
    if (line && kind->command) {
        prompt_remember(line);
        kind->command(line);
    } else if (kind->changed) {
        kind->changed(line ?: "");
    }
}

static void take_over_readline(void)
{
    static FILE *nowhere;
    if (nowhere)
        return;
    rl_outstream = nowhere = fopen("/dev/null", "we") ?: stderr;
    rl_prep_term_function = NULL;
    rl_deprep_term_function = NULL;
    rl_catch_sigwinch = 0;
    rl_getc_function = next_byte;
    rl_input_available_hook = has_bytes;
    rl_redisplay_function = draw_later;
    rl_completion_display_matches_hook = list_matches;
    prompt_init(NULL);
}

void input_open(const struct input_kind *kind, const char *text)
{
    take_over_readline();
    input.kind = kind;
    rl_inhibit_completion = !kind->command;
    rl_callback_handler_install(kind->prompt, take_line);
    rl_insert_text(text);
}

void input_close(void)
{
    if (TAKE(input.kind)) {
        prompt_abandon_line();
        rl_callback_handler_remove();
    }
    vec_deinit(&input.bytes);
    input.next = 0;
}

bool input_is_open(void)
{
    return input.kind != NULL;
}

// Esc closes the prompt, except in vi's insert mode or when another key follows: then it is readline's.
static bool escape_closes(void)
{
    int next = getch();
    if (next != ERR)
        ungetch(next);
    return next == ERR && rl_get_keymap() != rl_get_keymap_by_name("vi-insert");
}

bool input_press(int key)
{
    if (!input.kind || (input.kind->changed && key_rows(key, 1) && key != KEY_HOME && key != KEY_END))
        return false;
    if (key == KEY_CTRL('C') || (key == KEY_ESCAPE && escape_closes())) {
        take_line(NULL);
        return true;
    }
    queue_key(key);
    while (input.kind && has_bytes())
        rl_callback_read_char();
    if (input.kind && input.kind->changed)
        input.kind->changed(rl_line_buffer);
    return true;
}

void input_draw(struct area area)
{
    struct pen pen = pen_at(area, 0);
    pen_print(&pen, STYLE_ACCENT, "%s", rl_display_prompt ?: "");
    scoped_free char *typed = xasprintf("%.*s", rl_point, rl_line_buffer);
    scoped_free char *before = text_printable(typed);
    const char *shown = before;
    while (*shown && (int)text_width(shown) >= pen_room(&pen)) // the start scrolls away
        shown += MAX(1, text_fit(shown, 2));
    pen_print(&pen, STYLE_PLAIN, "%s", shown);
    input.cursor_line = pen.line;
    input.cursor_column = pen.column;
    pen_print(&pen, STYLE_PLAIN, "%s", rl_line_buffer + rl_point);
}

void input_place_cursor(void)
{
    curs_set(input_is_open());
    if (input_is_open())
        move(input.cursor_line, input.cursor_column);
}
