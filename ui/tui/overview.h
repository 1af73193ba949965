// What the header says about a target, and what the screen can offer for it.
#pragma once

#include "analysis/cgroup_usage.h"
#include "tui/recent.h"
#include "tui/view.h"

struct gauge {
    int64_t bytes; // may be UNKNOWN
    double values[RECENT_POINTS];
    size_t count;
};

struct gauges {
    struct gauge rss, live;
    struct rates rates;
    struct cgroup_usage cgroup;
    int64_t elapsed_ms;
};

struct overview {
    struct target *target; // NULL if there is none
    size_t index, target_count;
    struct snapshot snapshot; // with a `command` of its own, and no sites
    struct gauges gauges;
    bool managed; // a runtime collects its heap on request, and has backtraces
    bool live, left;
    bool saved, incomplete; // its memory is saved; and lacks something
    char *refusal;          // why it is not traced, or NULL
    VEC(char *) labels;
    VEC(const struct view *) views; // by digit
    VEC(const struct screen_addon *) addons;
};

// On the core thread. Describes the target at the address `wanted` if that still exists, else the first.
void overview_init(struct overview *overview, struct inspection *inspection, uintptr_t wanted);
void overview_deinit(struct overview *overview);

// Screen: two lines.
void overview_draw(struct area area, const struct overview *overview, bool frozen);
