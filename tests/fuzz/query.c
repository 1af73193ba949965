// A command file: its lines, their words and queries, run on the recordings of tests/data.
#include "fuzz.h"

#include "cli/lines.h"
#include "playback.h"

static bool run_line(const char *line)
{
    static struct playback native, runtime;
    if (!native.replay)
        REQUIRE(playback_open(&native, "tests/data/version1-native.rec") &&
                playback_open(&runtime, "tests/data/version1-runtime.rec"));
    bool ran = playback_run(&native, line);
    return playback_run(&runtime, line) || ran;
}

HARNESS(query)
{
    struct error err;
    const char *folder = fuzz_folder("query");
    scoped_free char *path = xasprintf("%s/commands", folder);
    fuzz_write(folder, "commands", input.bytes, input.size);
    struct lines *lines = lines_create(path, &err);
    bool ran = false;
    while (!lines->ended && lines_fill(lines, &err))
        for (const char *line; (line = lines_next(lines));)
            ran |= run_line(line);
    lines_destroy(lines);
    return ran;
}
