// --help and --version, made from the descriptors.
#include "base/log.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/usage_lines.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define LINE_COLUMNS 80
#define HELP_COLUMN 28

// Begins at `column` of a line, and breaks between words.
static void print_help(const char *help, int column)
{
    for (int length = 0; *help; help += length + (help[length] == ' ')) {
        length = (int)strcspn(help, " ");
        if (column + 1 + length > LINE_COLUMNS) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", MAX(1, HELP_COLUMN - column), "", length, help);
    }
    putchar('\n');
}

static void print_lines(const char *title, const usage_lines *lines)
{
    printf("\n%s:\n", title);
    vec_each (line, lines) {
        int column = printf("  %s%s%s", *line->name ? line->name : "(none)", line->argument ? " " : "",
                            line->argument ?: "");
        print_help(line->help, column + 2 > HELP_COLUMN ? LINE_COLUMNS : column);
    }
}

__attribute__((noreturn)) static int show_help(struct options *options)
{
    (void)options;
    scoped_vec usage_lines uses = {0}, kinds = {0};
    usage_subcommands(&uses);
    usage_options(&kinds);
    puts("Usage: meminspect [OPTIONS] SUBCOMMAND [ARGUMENTS]\n"
         "See which lines hold a running process's memory.");
    print_lines("Subcommands", &uses);
    print_lines("Options", &kinds);
    puts("\nExit status: 0 done, 1 failed, 2 wrong usage, 3 a leak under --fail-on-leak.");
    exit(EXIT_DONE);
}

static const struct subcommand help_subcommand = {
    .name = "help", .help = "the subcommands and options", .topic = SUBCOMMANDS_HELP, .run = show_help};
REGISTER(subcommands, help_subcommand);

OPTION(help_option, .name = "--help", .topic = OPTIONS_HELP, .help = "the subcommands and options")
{
    show_help(options);
}

OPTION(short_help_option, .name = "-h", .topic = OPTIONS_HELP, .help = "the same as --help")
{
    show_help(options);
}

OPTION(version_option, .name = "--version", .topic = OPTIONS_HELP, .help = "the version")
{
    puts("meminspect " VERSION);
    exit(EXIT_DONE);
}

OPTION(verbose_option, .name = "--verbose", .topic = OPTIONS_HELP,
       .help = "say on standard error what is tried, and every error that is passed over")
{
    struct utsname system;
    uname(&system);
    log_enable();
    log_line("meminspect " VERSION " on %s %s %s, as uid %d", system.sysname, system.release, system.machine,
             geteuid());
    return true;
}
