// The ways to drive an inspection.
#pragma once

#include "cli/console.h"
#include "cli/options.h"

// An interactive front end. It returns when the user quits, with the terminal restored.
struct frontend {
    bool (*run)(struct inspection *inspection, struct console_output *output, struct error *err);
    // Takes a notice that was printed before `run`, which would hide it. May be NULL.
    void (*repeat)(const char *notice);
};

// Fills an inspection with its targets.
typedef bool frontend_source(struct inspection *inspection, struct options *options, void *context,
                             struct error *err);

// One whole inspection: open it, drive it as the options say (by their front end, or else in batch mode, with
// `defaults` for a script), and leave. Gives the exit status.
int frontend_inspect(struct options *options, frontend_source *source, void *context,
                     const char *const *defaults);

// Whether the options ask for a front end, or leave the choice open at a terminal.
bool frontend_is_interactive(const struct options *options);
