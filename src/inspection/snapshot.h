// One process at one moment, as plain data. Reports read this, so they work the same from a recording.
#pragma once

#include "base/checked.h"
#include "runtime/collector.h"
#include "trace/counters/stats.h"

#include <sys/types.h>

struct snapshot {
    pid_t pid;
    int64_t time_ms;    // since 1970
    int64_t elapsed_ms; // since the attach, by a clock that never jumps
    char *command;      // untrusted
    char ended[96];     // "" while it runs; else how it ended: "exited with status 1", "killed by SIGKILL"
    char allocator[32]; // "" if none was found
    char runtime[32];   // "" if there is none

    // The process's own, without our agent. After it has ended they are the last that we saw, or UNKNOWN if
    // it has plainly outgrown them.
    int64_t rss_bytes, vsz_bytes;

    struct collector_state collector;

    // The `managed` sites in `stats` are from a profile that the runtime keeps, and need no agent. Without
    // one,
    // `depth` and `stats.sampling.bytes` are the profile's, and the totals are not set.
    bool profiled;
    bool profile_is_recent; // it leaves out what was allocated before the attach or a reset

    bool counted; // an agent has counted, and the rest is set
    bool tracing; // it still does
    unsigned depth;
    int64_t agent_bytes;
    double pause_ms;
    struct stats stats;
};

static inline bool snapshot_has_sites(const struct snapshot *snapshot)
{
    return snapshot->counted || snapshot->profiled;
}

// Sets `ended`.
void snapshot_set_killed(struct snapshot *snapshot, int signal);
void snapshot_deinit(struct snapshot *snapshot);
