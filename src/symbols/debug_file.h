// Finding the separate debug file of a module: where the user says, in the target's own root, in the
// inspector's, and last from debuginfod.
#pragma once

#include "memory/module.h"

// A descriptor of a file that was checked against the build ID or the debug link's checksum, or -1.
int debug_file_open(struct module *module);
// The same for the file that dwz has made, which the file `linking_fd` names by `link` and a build ID.
int debug_file_open_common(const struct module *module, int linking_fd, const char *link,
                           const void *build_id, size_t build_id_size);
