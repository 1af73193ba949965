// Writing a recording.
#pragma once

#include "base/error.h"

#define RECORDING_DEFAULT "outfile"

// Has the next inspection record to `path`, which must outlive it.
void recorder_arm(const char *path, bool overwrite);
bool recorder_is_armed(void);
// Whether it had to stop early, as on a full disk. It has said why, and the inspection goes on.
bool recorder_has_failed(void);
