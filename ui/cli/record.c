// --record and --overwrite.
#include "cli/options.h"
#include "store/recorder.h"

static const char *path;
static bool overwrite;

OPTION(record_option, .name = "--record", .argument = "FILE", .optional = true, .topic = OPTIONS_RECORDING,
       .help = "write a recording, for `meminspect report` (" RECORDING_DEFAULT ")")
{
    if (value && !*value)
        return error_usage(err, "the file's name is empty");
    recorder_arm(path = value ?: RECORDING_DEFAULT, overwrite);
    return options->until_exit = true;
}

OPTION(overwrite_option, .name = "--overwrite", .topic = OPTIONS_RECORDING,
       .help = "let --record replace a file")
{
    recorder_arm(path, overwrite = true);
    return true;
}
