// Batch mode: each -e and -x in order, with no screen.
#pragma once

#include "cli/console.h"
#include "cli/options.h"

// Refuses what can be refused before any process is touched: a file of commands that cannot be read.
// Then opens the output; `otherwise` is the stream to use without --output.
bool batch_open(const struct options *options, FILE *otherwise, struct console_output *output,
                struct error *err);
void batch_close(struct console_output *output);

// Runs the script, or `defaults`, which ends with NULL, if there is none. True if every command succeeded.
bool batch_run(struct inspection *inspection, const struct options *options, const char *const *defaults,
               struct console_output *output);
