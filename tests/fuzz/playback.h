// Running commands on a recording, and writing what they give in every format.
#pragma once

#include "report/command.h"
#include "store/replay.h"

struct playback {
    struct inspection inspection;
    struct replay *replay;
};

// Brings it to its last moment, with a mark at its first. Call playback_close() even on failure.
bool playback_open(struct playback *playback, const char *path);
void playback_close(struct playback *playback);

// Refuses the commands that would block or write a file.
bool playback_run(struct playback *playback, const char *line);
void playback_export(struct playback *playback);
