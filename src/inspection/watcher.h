// Follows the processes that match some patterns, and judges each by the two-halves rule. Each one is a
// target of the inspection that is not `live`: its snapshot comes from a scan of /proc at every tick.
#pragma once

#include "inspection/inspection.h"
#include "trend/halves.h"
#include "trend/verdict.h"

#include <regex.h>

#define WATCHER_TRACED_MAX 8

struct watch_rule {
    regex_t select;
    regex_t exclude;
    bool excludes;
    struct halves_rule halves;
};

struct watch_result {
    struct target *target;  // live if it was traced
    const char *first_line; // of ps
    uint64_t samples;
    enum verdict verdict;
    struct comparison rss, vsz; // in KiB; not set if the verdict is unknown
};

struct watcher_options {
    const struct watch_rule *rules; // the first that matches holds
    size_t rule_count;
    bool trace; // attach to a process once it looks leaky
    // When a process ends or stops matching, and for the rest at the end.
    void (*judged)(void *context, const struct watch_result *result);
    void *context;
};

// Scans at once, and at each tick until watcher_stop(). There is one watcher at a time.
bool watcher_start(struct inspection *inspection, const struct watcher_options *options, struct error *err);
// Judges the processes that still run. Their targets stay.
void watcher_stop(void);
