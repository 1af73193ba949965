// `meminspect complete -- WORD...`: what may stand in place of the last word, for the scripts in completion/.
// Each line is a word, a tab and its help; or ":files", ":pids", or ":command N" when word N, from 0, begins
// another program's command line. The shell picks those that fit what was typed.
#include "cli/console.h"
#include "cli/options.h"
#include "cli/usage_lines.h"

#include <string.h>

static const struct option_kind *option_with_value(const char *word)
{
    const struct option_kind *kind = option_find(word, ERROR_LOGGED);
    return kind && kind->argument ? kind : NULL;
}

static void offer(void (*list)(usage_lines *lines))
{
    scoped_vec usage_lines lines = {0};
    list(&lines);
    vec_each (line, &lines)
        if (*line->name && !strchr(line->name, ' '))
            printf("%s\t%s\n", line->name, line->help);
}

// By the way in which help spells an argument.
static void offer_argument(const char *spelling)
{
    if (strstr(spelling, "FILE") || strstr(spelling, "DIR"))
        puts(":files");
    if (strstr(spelling, "PID"))
        puts(":pids");
    if (strcmp(spelling, "COMMAND") == 0 || strstr(spelling, "REPORT"))
        offer(usage_commands);
    scoped_free char *choices =
        xstrdup(spelling[strspn(spelling, "abcdefghijklmnopqrstuvwxyz|")] ? "" : spelling);
    for (char *rest = choices, *choice; *choices && (choice = strsep(&rest, "|"));)
        printf("%s\t\n", choice);
}

static int run(struct options *options)
{
    char *const *words = options->args.items + 1;
    size_t count = options->args.count - 1;
    const struct subcommand *subcommand = NULL;
    const struct option_kind *option = NULL; // the option whose value is the current word
    bool literal = false;
    for (size_t i = 0; i < count; i++) {
        bool flag = !literal && words[i][0] == '-', last = i + 1 == count;
        if (option && !(flag && option->optional)) {
            offer_argument(last ? option->argument : "");
            option = NULL;
        } else if (flag) {
            literal = strcmp(words[i], "--") == 0;
            option = option_with_value(words[i]);
            if (last)
                offer(usage_options);
        } else if (subcommand && subcommand->takes_command) {
            printf(":command %zu\n", i);
            break;
        } else if (!last) {
            subcommand = subcommand ?: subcommand_find(words[i], ERROR_LOGGED);
        } else if (subcommand) {
            offer_argument(subcommand->arguments ?: "");
        } else {
            offer(usage_subcommands);
        }
    }
    return EXIT_DONE;
}

static const struct subcommand complete = {
    .name = "complete",
    .arguments = "-- WORD...",
    .help = "what may come next, for bash and zsh",
    .topic = SUBCOMMANDS_FOR_TOOLS,
    .run = run,
};
REGISTER(subcommands, complete);
