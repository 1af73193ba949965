#include "tui/terminfo.h"

#include "base/file.h"
#include "base/memory.h"

#include <fnmatch.h>
#include <string.h>
#include <term.h>
#include <unistd.h>

EMBED_FILE(carried_descriptions, BUILD_DIR "/terminals.txt");

static const char *carried_name(const char *type)
{
    static const char *const families[][2] = {
        {"@(screen|tmux)*256color*", "screen-256color"},
        {"@(screen|tmux)*", "screen"},
        {"xterm?(-color)", "xterm"},
        {"@(xterm|alacritty|foot|wezterm|ghostty|kitty|konsole|gnome|vte|putty)*", "xterm-256color"},
        {"linux", "linux"},
        {"vt[1-5][0-9][0-9]", "vt100"},
    };
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (fnmatch(families[i][0], type, FNM_EXTMATCH) == 0)
            return families[i][1];
    return NULL;
}

static bool is_described(const char *type)
{
    int status;
    if (setupterm(type, STDOUT_FILENO, &status) != OK)
        return false;
    del_curterm(cur_term);
    return true;
}

static char *carried_description(const char *name)
{
    scoped_free char *head = xasprintf("\n%s ", name);
    const char *line = strstr(carried_descriptions, head), *text = line ? line + strlen(head) : "";
    return xasprintf("%.*s", (int)strcspn(text, "\n"), text);
}

SCREEN *terminfo_new_screen(void)
{
    const char *type = getenv("TERM") ?: "", *carried = carried_name(type);
    if (!carried || is_described(type))
        return newterm(NULL, stdout, stdin);
    // Put back afterwards: a command that we start inherits the environment.
    const char *folder = getenv("TERMINFO");
    scoped_free char *before = folder ? xstrdup(folder) : NULL;
    scoped_free char *description = carried_description(carried);
    setenv("TERMINFO", description, true);
    SCREEN *screen = newterm(carried, stdout, stdin);
    if (before)
        setenv("TERMINFO", before, true);
    else
        unsetenv("TERMINFO");
    return screen;
}
