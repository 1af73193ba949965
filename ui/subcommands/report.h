// `meminspect report`, for the subcommands that take a file too.
#pragma once

#include "cli/options.h"

// Runs one command on a recording or a core file, and gives the exit status.
int report_on_file(struct options *options, const char *path, const char *line);
