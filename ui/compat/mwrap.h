// The MWRAP environment variable, for people who come from mwrap.
#pragma once

#include "cli/options.h"

// Applies MWRAP, if it is set, to the options of `meminspect run`. An option that was typed outranks it.
bool mwrap_configure(struct options *options, struct error *err);
// The same for the text of such a variable.
bool mwrap_apply(const char *text, struct options *options, struct error *err);
