#include "cli/console.h"

#include "base/progress.h"
#include "base/text.h"
#include "cli/progress_line.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t caught;

static void on_signal(int signal)
{
    caught = signal;
    progress_cancel();
}

// A handler, not SIG_IGN, which a program that we start would inherit.
static void do_nothing(int signal)
{
    (void)signal;
}

// One that we were started ignoring, as under nohup, stays ignored.
static void catch_signal(int signal, void (*handler)(int))
{
    struct sigaction before;
    if (sigaction(signal, NULL, &before) == 0 && (before.sa_handler != SIG_IGN || signal == SIGINT))
        sigaction(signal, &(struct sigaction){.sa_handler = handler}, NULL);
}

static void say_notice(void *context, const char *text)
{
    (void)context;
    progress_line_clear();
    console_say("%s", text);
}

void console_init(void)
{
    catch_signal(SIGPIPE, do_nothing);
    catch_signal(SIGXFSZ, do_nothing);
    progress_listen((struct progress_listener){.step = progress_line_step, .notice = say_notice});
}

void console_catch_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        catch_signal(signals[i], on_signal);
}

int console_signal(void)
{
    return caught;
}

void console_say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    scoped_free char *raw = xvasprintf(format, args);
    va_end(args);
    scoped_free char *text = text_printable(raw);
    fprintf(stderr, "meminspect: %s\n", text);
}

bool console_confirm(const char *question)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return false;
    fprintf(stderr, "%s [y/N] ", question);
    scoped_free char *answer = NULL;
    return getline(&answer, &(size_t){0}, stdin) > 0 && (*answer == 'y' || *answer == 'Y');
}

int console_fail(const struct error *err)
{
    console_say("%s", error_text(err).text);
    return err->kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILED;
}

int console_usage(const char *message)
{
    console_say("%s", message);
    return EXIT_USAGE;
}

bool console_flush(const struct console_output *output)
{
    bool written = fflush(output->file) == 0 && !ferror(output->file);
    if (!written && errno != EPIPE)
        console_say("cannot write the results: %s", strerror(errno));
    return written;
}

bool console_print(struct console_output *output, const struct table *table, const struct error *failure)
{
    bool json = output->format == FORMAT_JSON;
    if (failure && json)
        write_json_error(output->file, table, error_text(failure).text);
    if (!failure && (json || !table->silent)) {
        fputs(output->used && !json ? "\n" : "", output->file);
        write_table(output->file, output->format, table);
        output->used = true;
    }
    bool written = console_flush(output);
    if (failure)
        console_say("%s", error_text(failure).text);
    for (size_t i = 0; !failure && !json && i < table->notes.count; i++)
        console_say("note: %s", table->notes.items[i]);
    return written;
}
