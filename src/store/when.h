// Which moment of a recording the user means.
#pragma once

#include "store/replay.h"

// "90s" after its start, "-5m" before its end, "start", "end", a time of day such as "03:15" or "03:15:30",
// or "2026-01-05T03:15:30.250Z", where the seconds and the zone may be left out. Without a zone it is local.
// Gives the index of the last moment that is no later.
bool when_parse(const char *text, const moment_list *moments, size_t *position, struct error *err);
