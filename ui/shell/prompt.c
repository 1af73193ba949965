#include "shell/prompt.h"

#include "base/memory.h"
#include "shell/completion.h"

#include <fcntl.h>
#include <readline/history.h>
#include <readline/readline.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HISTORY_LINES 1000

static char *history_path; // NULL if there is nowhere to keep it
static void (*learn_names)(void);

// Makes the folders above a file. Under sudo, HOME may be another user's: we leave nothing of root's there.
static bool make_folders(char *path)
{
    bool owned = false;
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        struct stat status;
        *slash = '\0';
        owned = stat(path, &status) == 0 ? status.st_uid == geteuid() : owned && mkdir(path, 0700) == 0;
        *slash = '/';
    }
    return owned;
}

static void open_history(void)
{
    const char *state = getenv("XDG_STATE_HOME") ?: "", *home = getenv("HOME") ?: "";
    scoped_free char *path = *state == '/' ? xasprintf("%s/meminspect/history", state)
                                           : xasprintf("%s/.local/state/meminspect/history", home);
    using_history();
    if ((*state != '/' && *home != '/') || !make_folders(path))
        return;
    scoped_close int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (fd < 0)
        return;
    history_path = TAKE(path);
    history_truncate_file(history_path, HISTORY_LINES);
    read_history(history_path);
}

static char *next_match(const char *typed, int index)
{
    static word_list matches;
    if (index == 0) {
        scoped_free char *before = xasprintf("%.*s", rl_point - (int)strlen(typed), rl_line_buffer);
        if (learn_names && strcasestr(before, "matching"))
            learn_names();
        matches.count = 0; // readline has taken the strings
        rl_attempted_completion_over = completion_find(before, typed, &matches);
    }
    return (size_t)index < matches.count ? matches.items[index] : NULL;
}

static char **complete(const char *typed, int start, int end)
{
    (void)start, (void)end;
    return rl_completion_matches(typed, next_match);
}

void prompt_init(void (*before_names)(void))
{
    learn_names = before_names;
    rl_readline_name = "meminspect"; // for `$if meminspect` in an inputrc
    rl_catch_signals = 0;
    rl_change_environment = 0;
    rl_attempted_completion_function = complete;
    rl_completer_word_break_characters = " \t";
    rl_variable_bind("show-all-if-ambiguous", "on");
    open_history();
}

void prompt_remember(const char *line)
{
    const HIST_ENTRY *last = history_get(history_base + history_length - 1);
    if (!line[strspn(line, " \t")] || (last && strcmp(last->line, line) == 0))
        return;
    add_history(line);
    if (history_path)
        append_history(1, history_path);
}

void prompt_abandon_line(void)
{
    rl_callback_sigcleanup();
    rl_free_line_state();
    rl_replace_line("", 1);
}
