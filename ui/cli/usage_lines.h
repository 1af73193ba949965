// The subcommands, options and commands, as help lists them.
#pragma once

#include "base/vec.h"

struct usage_line {
    unsigned topic;
    const char *name, *argument, *help; // `argument` may be NULL
};

typedef VEC(struct usage_line) usage_lines;

// Each fills an empty list, in the order of help.
void usage_subcommands(usage_lines *lines);
void usage_options(usage_lines *lines);
void usage_commands(usage_lines *lines);
