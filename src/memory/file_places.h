// Where the user says that programs, libraries and debug files are: --sysroot and --debug-dir.
#pragma once

#include "memory/memory.h"

// Each holds for the rest of the run, and fails unless `path` is a directory. The last sysroot counts.
bool file_places_set_sysroot(const char *path, struct error *err);
bool file_places_add_debug_dir(const char *path, struct error *err);

// For a command line that says the same.
void file_places_each_option(void (*visit)(void *context, const char *option, const char *path),
                             void *context);

// Opens the regular file at an absolute path under the sysroot, which links cannot leave. Else -1.
int file_places_open_in_sysroot(const char *path);
// Offers each file in the debug directories that may have `search->build_id`, whatever its name, or that has
// the name of `search->path`. Then offers that path under the sysroot. False if none was taken.
bool file_places_offer(const struct file_search *search);
// Tells the user if files were looked for in the debug directories, and none was taken.
void file_places_notice_unmatched(void);

// A build ID in hexadecimal, as a new string.
char *build_id_text(const uint8_t *id, size_t size);
