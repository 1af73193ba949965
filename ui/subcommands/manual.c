// `meminspect manual`: doc/meminspect.1.in, with its lists filled from the descriptors.
#include "base/file.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/usage_lines.h"

#include <string.h>

EMBED_FILE(manual_template, "doc/meminspect.1.in");

static void print_roff(const char *text)
{
    for (; *text; text++) {
        const char *escaped = *text == '\\' ? "\\e" : *text == '-' ? "\\-" : *text == '`' ? "\\(ga" : NULL;
        escaped ? fputs(escaped, stdout) : putchar(*text);
    }
}

static void print_list(const char *prefix, void (*list)(usage_lines *lines))
{
    scoped_vec usage_lines lines = {0};
    list(&lines);
    vec_each (line, &lines) {
        printf(".TP\n\\fB%s", prefix);
        print_roff(line->name);
        fputs(line->argument ? "\\fR " : "\\fR", stdout);
        print_roff(line->argument ?: "");
        fputs("\n\\&", stdout);
        print_roff(line->help);
        putchar('\n');
    }
}

static int run(struct options *options)
{
    (void)options;
    scoped_free char *copy = xstrdup(manual_template);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && rest;) {
        if (strcmp(line, "@TITLE@") == 0)
            puts(".TH MEMINSPECT 1 \"\" \"meminspect " VERSION "\" \"User Commands\"");
        else if (strcmp(line, "@SUBCOMMANDS@") == 0)
            print_list("meminspect ", usage_subcommands);
        else if (strcmp(line, "@OPTIONS@") == 0)
            print_list("", usage_options);
        else if (strcmp(line, "@COMMANDS@") == 0)
            print_list("", usage_commands);
        else
            puts(line);
    }
    return fflush(stdout) == 0 ? EXIT_DONE : EXIT_FAILED;
}

static const struct subcommand manual = {
    .name = "manual",
    .help = "the man page, for `man -l -`",
    .topic = SUBCOMMANDS_HELP,
    .run = run,
};
REGISTER(subcommands, manual);
