#include "commands/columns.h"
#include "report/command.h"
#include "symbols/blame.h"

#define DEPTH_WANTED 4

static const struct column columns[] = {
    COLUMN("skip", "SKIPPING", COLUMN_TEXT, .help = "all the patterns so far"),
};

static bool run(const struct request *request, struct table *table, struct error *err)
{
    if (!blame_skip(word_in(request->args[0], "none") ? NULL : request->args[0], err))
        return false;
    TABLE_ROW(table, TEXT(table_copy_text(table, blame_skipped())));
    if (blame_skipped() && request->target && request->target->snapshot.counted &&
        request->target->snapshot.depth < DEPTH_WANTED)
        table_note(table, "only the frames that were kept can be blamed; `bt` keeps more");
    return true;
}

static const struct command skip = {
    .name = "skip",
    .arguments = "REGEX|none",
    .help = "blame the callers of the functions, files or libraries that match",
    .topic = TOPIC_CONTROLS,
    .flags = CONTROLS | ONCE,
    .min_args = 1,
    .max_args = 1,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, skip);
