// mwrap's dumps: when a traced program ends, a line for each of its sites is appended to some files.
#pragma once

#include "base/error.h"
#include "export/format.h"

// Each opens the file now, so that a wrong one is refused before the command runs.
// `format` is FORMAT_TEXT or FORMAT_CSV.
bool mwrap_dump_to_path(const char *path, enum format format, struct error *err);
bool mwrap_dump_to_fd(int fd, struct error *err);

// Leaves out the sites that ever allocated no more than this.
void mwrap_dump_above(uint64_t bytes);
