// Reading a recording into targets that are not `live`, so that every report runs on them as it is.
#pragma once

#include "inspection/inspection.h"

// One time at which something was written.
struct moment {
    int64_t id;
    int64_t time_ms;    // since 1970
    int64_t elapsed_ms; // since the first moment; it never falls
    bool tick;
};

typedef VEC(struct moment) moment_list;

struct replay_options {
    pid_t pid;       // read this process alone; 0 for all
    bool skip_marks; // those that were set while recording
};

// Reads what the file holds now. `path` must outlive it, and it must outlive the inspection that it fills.
struct replay *replay_create(const char *path, struct replay_options options, struct error *err);
void replay_destroy(struct replay *replay);

// Never empty.
const moment_list *replay_moments(const struct replay *replay);
// The index of the moment that the targets show.
size_t replay_position(const struct replay *replay);
// The index of the last moment that is no later than this; 0 if there is none.
size_t replay_find(const struct replay *replay, int64_t elapsed_ms);

// Brings the targets to a moment, with their history up to it. A process is added to the inspection when it
// is first reached, and stays: before its beginning it has no figures.
bool replay_seek(struct replay *replay, struct inspection *inspection, size_t position, struct error *err);

// The replay that a target came from, or NULL.
struct replay *replay_of(struct target *target);
// How many processes of its recording began before this one, whether they are read or not.
size_t replay_rank(struct target *target);
