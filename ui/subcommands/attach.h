#pragma once

#include "cli/options.h"

// Adds a target that no pid names.
typedef bool remote_source(struct inspection *inspection, struct error *err);

// For an option that says where the target is: `attach` then needs no pid.
void attach_offer_remote(remote_source *source);

// Runs one command on the process that `target` names, and gives the exit status.
int attach_and_run(struct options *options, const char *target, const char *line);
