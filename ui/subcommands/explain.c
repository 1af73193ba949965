// `meminspect explain`: the diagnosis of a process and its family, a core file or a recording.
#include "base/text.h"
#include "base/units.h"
#include "cli/frontend.h"
#include "report/words.h"
#include "subcommands/attach.h"
#include "subcommands/report.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

// A number is a pid, even if a file has that name.
static bool names_file(const char *word)
{
    struct stat status;
    return word[strspn(word, "0123456789")] &&
           (strchr(word, '/') ||
            (stat(word, &status) == 0 && S_ISREG(status.st_mode) && !(status.st_mode & S_IXUSR)));
}

static int run(struct options *options)
{
    char *const *words = options->args.items + 1;
    if (!*words)
        return console_usage(
            "explain takes a process, a core file or a recording, as in `meminspect explain 4182`");
    if (options->script.count || options->frontend)
        return console_usage("explain runs no other command and has no screen; `attach` does both");
    struct error err;
    if (words[1] && isdigit((unsigned char)*words[1]) && !parse_duration(words[1], &(uint64_t){0}, &err))
        return console_fail(&err);
    scoped_free char *rest = words_join(words + 1);
    scoped_free char *line = xasprintf("explain%s", rest);
    options->batch = options->shows_progress = true;
    if (names_file(*words))
        return report_on_file(options, *words, line);
    options->inspection.family = options->inspection.trace.follow_forks = true;
    options_prefer_auto_sampling(options);
    return attach_and_run(options, *words, line);
}

static const struct subcommand explain = {
    .name = "explain",
    .arguments = "PID|NAME|FILE [TIME]",
    .help = "the diagnosis of a process and its workers, a core file or a recording",
    .topic = SUBCOMMANDS_INSPECTING,
    .run = run,
};
REGISTER(subcommands, explain);
