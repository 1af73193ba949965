// --help and --version, made from the descriptors.
#include "cli/console.h"
#include "cli/options.h"

#include <string.h>

struct usage_line {
    int order;
    const char *name, *argument, *help;
};

typedef VEC(struct usage_line) usage_lines;

static int compare_lines(const void *left, const void *right)
{
    const struct usage_line *a = left, *b = right;
    return COMPARE(a->order, b->order) ?: strcmp(a->name, b->name);
}

static void print_lines(const char *title, const char *prefix, usage_lines *lines)
{
    int width = 0;
    vec_sort(lines, compare_lines);
    vec_each (line, lines)
        width = MAX(width, (int)(strlen(line->name) + strlen(line->argument ?: "")));
    printf("\n%s:\n", title);
    vec_each (line, lines)
        printf("  %s%s %-*s  %s\n", prefix, line->name, width - (int)strlen(line->name), line->argument ?: "",
               line->help);
}

OPTION(help_option, .name = "--help", .order = 90, .help = "this text")
{
    scoped_vec usage_lines uses = {0}, kinds = {0};
    registry_each (entry, subcommands)
        vec_push(&uses, (struct usage_line){.order = (*entry)->order,
                                            .name = (*entry)->name,
                                            .argument = (*entry)->arguments,
                                            .help = (*entry)->help});
    registry_each (entry, option_kinds)
        vec_push(&kinds, (struct usage_line){.order = (*entry)->order,
                                             .name = (*entry)->name,
                                             .argument = (*entry)->argument,
                                             .help = (*entry)->help});
    puts("See which lines hold a running process's memory.");
    print_lines("Usage", "meminspect ", &uses);
    print_lines("Options", "", &kinds);
    puts("\nExit status: 0 done, 1 failed, 2 wrong usage, 3 a leak under --fail-on-leak.");
    exit(EXIT_DONE);
}

OPTION(short_help_option, .name = "-h", .order = 91, .help = "the same")
{
    return take_help_option(options, value, err);
}

OPTION(version_option, .name = "--version", .order = 92, .help = "the version")
{
    puts("meminspect " VERSION);
    exit(EXIT_DONE);
}
