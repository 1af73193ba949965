// Debug files from the servers that DEBUGINFOD_URLS names. Without that, nothing is asked of anybody.
#pragma once

#include <stdbool.h>

bool debuginfod_is_set(void);

// `what` is "debuginfo" or "executable". A descriptor, or -1. The download runs in debuginfod-find; we wait
// for it a few seconds, with progress, and one that takes longer goes on into its cache for next time.
int debuginfod_fetch(const char *what, const char *build_id, const char *name);
