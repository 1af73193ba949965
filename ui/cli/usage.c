// --help and --version, made from the descriptors.
#include "cli/console.h"
#include "cli/options.h"
#include "cli/usage_lines.h"

#include <string.h>

static void print_lines(const char *title, const char *prefix, usage_lines *lines)
{
    int width = 0;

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
    usage_subcommands(&uses);
    usage_options(&kinds);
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
