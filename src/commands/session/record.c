#include "commands/columns.h"
#include "report/command.h"
#include "store/recorder.h"

static const struct column columns[] = {
    COLUMN("file", "FILE", COLUMN_TEXT, .help = "the recording, for `meminspect report`"),
};

static bool run(const struct request *request, struct table *table, struct error *err)
{
    if (request->arg_count > 1 && !word_in(request->args[1], "overwrite"))
        return error_usage(err, "usage: record FILE [overwrite]");
    if (!request->target || !*request->args[0])
        return error_usage(err,
                           request->target ? "the file's name is empty" : "there is no process to record");
    if (request->inspection->options.path || request->inspection->left)
        return request_is_running(request, "`record`", err);
    if (!recorder_start(request->inspection, request->args[0], request->arg_count > 1, err))
        return false;
    TABLE_ROW(table, TEXT(recorder_path()));
    return true;
}

static const struct command record = {
    .name = "record",
    .arguments = "FILE [overwrite]",
    .help = "write a recording from now on, as --record does",
    .topic = TOPIC_CONTROLS,
    .flags = CONTROLS | LOCAL | ONCE,
    .min_args = 1,
    .max_args = 2,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, record);
