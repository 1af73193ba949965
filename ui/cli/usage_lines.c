#include "cli/usage_lines.h"

#include "cli/options.h"
#include "report/command.h"

#include <string.h>

static int compare_lines(const void *left, const void *right)
{
    const struct usage_line *a = left, *b = right;
    return COMPARE(a->topic, b->topic)
               ?: strcmp(a->name + strspn(a->name, "-"), b->name + strspn(b->name, "-"));
}

void usage_subcommands(usage_lines *lines)
{
    registry_each (entry, subcommands)
        vec_push(lines,
                 (struct usage_line){(*entry)->topic, (*entry)->name, (*entry)->arguments, (*entry)->help});
    vec_sort(lines, compare_lines);
}

void usage_options(usage_lines *lines)
{
    registry_each (entry, option_kinds)
        vec_push(lines,
                 (struct usage_line){(*entry)->topic, (*entry)->name, (*entry)->argument, (*entry)->help});
    vec_sort(lines, compare_lines);
}

void usage_commands(usage_lines *lines)
{
    registry_each (entry, commands)
        vec_push(lines,
                 (struct usage_line){(*entry)->topic, (*entry)->name, (*entry)->arguments, (*entry)->help});
    vec_sort(lines, compare_lines);
}
