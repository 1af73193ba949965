// Finding the separate debug file of a module: in the target's own root first, then in the inspector's, then
// from debuginfod.
#pragma once

#include "memory/module.h"

// A descriptor of a file that was checked against the build ID or the debug link's checksum, or -1.
int debug_file_open(struct module *module);

// The build ID in hexadecimal, as a new string.
char *module_build_id_text(const struct module *module);
