// --shell: the prompt alone. The inspection goes on ticking while the user types.
#include "base/progress.h"
#include "cli/frontend.h"
#include "cli/progress_line.h"
#include "shell/completion.h"
#include "shell/prompt.h"

#include <readline/readline.h>
#include <signal.h>
#include <unistd.h>

#define PROMPT "meminspect> "
#define PROGRESS_AFTER_MS 300
#define LEARNT_ROWS 100

static struct {
    struct inspection *inspection;
    struct console_output *output;
    bool prompting, said_end;
    char *question; // a line that waits for the user to allow its stop; or NULL
} shell;

static volatile sig_atomic_t interrupted, resized, stop_asked;

static void on_signal(int signal)
{
    if (signal == SIGINT)
        progress_cancel();
    *(signal == SIGINT ? &interrupted : signal == SIGWINCH ? &resized : &stop_asked) = true;
}

// Returns the previous action.
static struct sigaction handle(int signal, void (*handler)(int))
{
    struct sigaction before;
    sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, &before);
    return before;
}

// Prints a notice above the line that the user is typing.
static void say(void *context, const char *text)
{
    (void)context;
    progress_line_clear();
    if (shell.prompting) {
        rl_clear_visible_line();
        fflush(rl_outstream);
    }
    console_say("%s", text);
    if (shell.prompting)
        rl_forced_update_display();
}

static void learn_from(const struct table *table)
{
    for (size_t row = 0; row < MIN(LEARNT_ROWS, table_rows(table)); row++)
        completion_learn(table, row);
}

static void learn_from_sites(void)
{
    scoped_table struct table table = {0};
    struct command_options options = {.default_limit = LEARNT_ROWS};
    if (command_run_line(shell.inspection, "sites", options, &table, ERROR_LOGGED))
        learn_from(&table);
}

static void run_line(const char *line, bool any_pause)
{
    scoped_table struct table table = {0};
    struct error err;
    struct command_options options = {.default_limit = format_default_limit(shell.output->format),
                                      .any_pause = any_pause};
    progress_line_start(PROGRESS_AFTER_MS);
    bool ok = command_run_line(shell.inspection, line, options, &table, &err);
    progress_line_stop();
    if (!ok && err.kind == ERROR_PAUSE && isatty(STDIN_FILENO)) {
        console_say("%s", err.cause);
        shell.question = xstrdup(line);
    } else if (table.report && !console_print(shell.output, &table, ok ? NULL : &err))
        shell.inspection->quitting = true;
    if (ok)
        learn_from(&table);
    shell.output->used &= shell.output->file != stdout; // there, the prompt stands between tables
    if (interrupted)
        fputc('\n', stderr);
    interrupted = false;
    progress_resume();
}

static void stop_prompting(void)
{
    rl_callback_handler_remove();
    shell.prompting = false;
}

static void take_line(char *typed)
{
    scoped_free char *line = typed;
    stop_prompting();
    if (!line) {
        fputc('\n', rl_outstream);
        shell.inspection->quitting = true;
        return;
    }
    scoped_free char *question = TAKE(shell.question);
    if (question && !word_in(line, "y yes"))
        return;
    if (!question && isatty(STDIN_FILENO))
        prompt_remember(line);
    handle(SIGTSTP, SIG_DFL); // readline has given the terminal back
    run_line(question ?: line, question != NULL);
    handle(SIGTSTP, on_signal);
}

// Stops after Ctrl-Z, with the terminal restored for the user's shell.
static void suspend(void)
{
    rl_cleanup_after_signal();
    handle(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    handle(SIGTSTP, on_signal);
    rl_reset_after_signal();
    rl_forced_update_display();
}

static void follow_signals(void)
{
    if (interrupted) {
        prompt_abandon_line();
        free(TAKE(shell.question));
        fputs("^C\n", rl_outstream);
        stop_prompting();
        progress_resume();
    }
    if (resized && shell.prompting)
        rl_resize_terminal();
    if (stop_asked && shell.prompting)
        suspend();
    interrupted = resized = stop_asked = false;
}

static void report_target_end(void)
{
    const struct snapshot *snapshot =
        shell.inspection->targets.count ? &shell.inspection->targets.items[0]->snapshot : NULL;
    if (shell.said_end || !snapshot || !*snapshot->ended ||
        target_can(shell.inspection->targets.items[0], TARGET_SAVED))
        return;
    scoped_free char *text =
        xasprintf("pid %d: %s; its last figures can still be shown", snapshot->pid, snapshot->ended);
    shell.said_end = true;
    say(NULL, text);
}

static void print_welcome(const struct target *target)
{
    console_say("pid %d, %s", target->snapshot.pid, target->snapshot.command ?: "");
    if (target_can(target, TARGET_LIVE) && !target_can(target, TARGET_SITES))
        console_say("not traced: %s", error_text(&target->refusal).text);
    console_say("try `%s`; `help` lists the commands, Tab completes, and Ctrl-D leaves",
                target_can(target, TARGET_SAVED) ? "rss" : "sites");
}

static void prompt_loop(struct inspection *inspection)
{
    while (!inspection->quitting && !console_signal()) {
        if (!shell.prompting)
            rl_callback_handler_install(shell.question ? "Stop it for as long as this takes? [y/N] " : PROMPT,
                                        take_line);
        shell.prompting = true;
        bool readable = inspection_poll(inspection, STDIN_FILENO, UINT64_MAX);
        follow_signals();
        report_target_end();
        if (readable && shell.prompting)
            rl_callback_read_char();
    }
    stop_prompting();
}

static bool run(struct inspection *inspection, struct console_output *output, struct error *err)
{
    (void)err;
    static const int signals[] = {SIGINT, SIGWINCH, SIGTSTP};
    struct sigaction before[COUNT_OF(signals)];
    shell.inspection = inspection;
    shell.output = output;
    rl_catch_sigwinch = 0;
    rl_outstream = stderr; // results may be going to a file
    prompt_init(learn_from_sites);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        before[i] = handle(signals[i], on_signal);
    progress_listen((struct progress_listener){.step = progress_line_step, .notice = say});
    if (inspection->targets.count)
        print_welcome(inspection->targets.items[0]);
    prompt_loop(inspection);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    console_init();
    return true;
}

static const struct frontend shell_frontend = {.run = run};

OPTION(shell_option, .name = "--shell", .topic = OPTIONS_OUTPUT, .help = "a prompt in place of the screen")
{
    options->frontend = &shell_frontend;
    return true;
}
