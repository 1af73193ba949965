// Writing a recording.
#pragma once

#include "inspection/inspection.h"

#define RECORDING_DEFAULT "outfile"

// Has the next inspection record to `path`, which must outlive it.
void recorder_arm(const char *path, bool overwrite);
// Starts to record an inspection that is under way.
bool recorder_start(struct inspection *inspection, const char *path, bool overwrite, struct error *err);
// The file that is being written, or NULL.
const char *recorder_path(void);
bool recorder_is_armed(void);
// Whether it had to stop early, as on a full disk. It has said why, and the inspection goes on.
bool recorder_has_failed(void);
