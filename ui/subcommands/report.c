// `meminspect report`: the commands, on a recording or a core file.
#include "subcommands/report.h"

#include "analysis/marks.h"
#include "cli/console.h"
#include "cli/fail_on_leak.h"
#include "cli/frontend.h"
#include "corefile/core.h"
#include "inspection/core_target.h"
#include "report/command.h"
#include "store/recorder.h"
#include "store/when.h"
#include "tui/tui.h"

#include <string.h>
#include <sys/stat.h>

static struct {
    const char *at, *since, *base;
    pid_t pid;
} asked;

OPTION(at_option, .name = "--at", .argument = "TIME", .topic = OPTIONS_RECORDING, .only_for = "report",
       .help = "report: this moment, not the last: 90s, -5m, 03:15, 2026-01-05T03:15:00Z")
{
    asked.at = value;
    return true;
}

OPTION(since_option, .name = "--since", .argument = "TIME", .topic = OPTIONS_RECORDING, .only_for = "report",
       .help = "report: the moment that `diff` compares with")
{
    asked.since = value;
    return true;
}

OPTION(base_option, .name = "--base", .argument = "FILE", .topic = OPTIONS_RECORDING, .only_for = "report",
       .help = "report: another recording that `diff` compares with")
{
    asked.base = value;
    return true;
}

OPTION(pid_option, .name = "--pid", .argument = "PID", .topic = OPTIONS_RECORDING, .only_for = "report",
       .help = "report: only this process")
{
    return parse_pid(value, &asked.pid, err);
}

OPTION(tui_option, .name = "--tui", .topic = OPTIONS_RECORDING,
       .help = "report: browse the recording or core on the screen")
{
    options->frontend = &tui_frontend;
    return true;
}

struct reading {
    const char *path;
    struct replay *replay, *base;
    mark_list base_marks; // one for each process of the base, in its order
};

static void reading_deinit(struct reading *reading)
{
    vec_each (mark, &reading->base_marks)
        mark_deinit(mark);
    vec_deinit(&reading->base_marks);
    replay_destroy(reading->replay);
    replay_destroy(reading->base);
}

static bool seek(struct replay *replay, struct inspection *inspection, const char *when, struct error *err)
{
    size_t position = 0;
    return when_parse(when ?: "end", replay_moments(replay), &position, err) &&
           replay_seek(replay, inspection, position, err);
}

static bool read_base(struct reading *reading, struct inspection *inspection, struct error *err)
{
    reading->base = replay_create(asked.base, (struct replay_options){.skip_marks = true}, err);
    if (!reading->base || !seek(reading->base, inspection, asked.since, err))
        return false;
    while (inspection->targets.count) {
        struct target *target = inspection->targets.items[0];
        vec_push(&reading->base_marks, mark_take(target, ""))->foreign = true;
        inspection_drop(inspection, target);
    }
    return true;
}

static void give_base_marks(struct reading *reading, struct inspection *inspection)
{
    for (size_t i = 0; reading->base && i < inspection->targets.count; i++) {
        struct target *target = inspection->targets.items[i];
        size_t rank = replay_rank(target);
        if (rank >= reading->base_marks.count)
            continue;
        marks_add(target, reading->base_marks.items[rank]);
        reading->base_marks.items[rank] = (struct mark){0};
    }
}

// A process that began later had nothing then.
static bool mark_since(struct reading *reading, struct inspection *inspection, struct error *err)
{
    if (!seek(reading->replay, inspection, asked.since, err))
        return false;
    int64_t time_ms = replay_moments(reading->replay)->items[replay_position(reading->replay)].time_ms;
    vec_each (target, &inspection->targets)
        marks_add(*target, mark_take(*target, ""));
    size_t earlier = inspection->targets.count;
    if (!seek(reading->replay, inspection, asked.at, err))
        return false;
    for (size_t i = earlier; i < inspection->targets.count; i++)
        marks_add(inspection->targets.items[i], (struct mark){.time_ms = time_ms,
                                                              .counted = true,
                                                              .has_sites = true,
                                                              .has_types = true,
                                                              .types.time_ms = time_ms,
                                                              .has_holders = true,
                                                              .holders.time_ms = time_ms});
    return true;
}

static bool read_recording(struct inspection *inspection, struct options *options, void *context,
                           struct error *err)
{
    (void)options;
    struct reading *reading = context;
    struct replay_options wanted = {.pid = asked.pid, .skip_marks = asked.since || asked.base};
    if (!(reading->replay = replay_create(reading->path, wanted, err)) ||
        (asked.base && !read_base(reading, inspection, err)))
        return false;
    if (asked.since && !asked.base ? !mark_since(reading, inspection, err)
                                   : !seek(reading->replay, inspection, asked.at, err))
        return false;
    give_base_marks(reading, inspection);
    return inspection->targets.count || error_set(err, "%s holds no such process by then", reading->path) ||
           error_remedy(err, "`meminspect report %s status` lists them", reading->path);
}

static bool read_core(struct inspection *inspection, struct options *options, void *context,
                      struct error *err)
{
    (void)options;
    return core_target_add(inspection, ((const struct reading *)context)->path, err);
}

// The first word is the file, unless it names a report and no file.
static bool names_file(char *const *words)
{
    struct stat status;
    return !command_find(words, 1, &(size_t){0}, ERROR_LOGGED) ||
           (stat(words[0], &status) == 0 && S_ISREG(status.st_mode));
}

static bool check_options(struct error *err)
{
    if (recorder_is_armed())
        return error_usage(err, "`report` reads a recording") ||
               error_remedy(err, "--record is for attach, run and watch");
    if (asked.base && fail_on_leak_take_over())
        return error_usage(err, "--fail-on-leak judges one recording") ||
               error_remedy(err, "leave out --base");
    return true;
}

static bool check_words(const struct options *options, char *const *words, struct error *err)
{
    if (*words && (options->script.count || options->frontend))
        return error_usage(err, "'%s' is a report to print", *words) ||
               error_remedy(err, "leave it out, or leave out -e, -x, --tui and --shell");
    return true;
}

static bool check_core_usage(struct error *err)
{
    return !(asked.at || asked.since || asked.base || asked.pid) ||
           error_usage(err, "a core file holds one process at one moment") ||
           error_remedy(err, "--at, --since, --base and --pid are for recordings");
}

static int inspect_file(struct options *options, const char *path, const char *const *defaults)
{
    SCOPED(reading_deinit) struct reading reading = {.path = path};
    struct error err;
    bool is_core = core_recognise(path);
    if (!check_options(&err) || (is_core && !check_core_usage(&err)))
        return console_fail(&err);
    options->batch |= !options->frontend;
    options->inspection.path = path;
    return frontend_inspect(options, is_core ? read_core : read_recording, &reading, defaults);
}

int report_on_file(struct options *options, const char *path, const char *line)
{
    return inspect_file(options, path, (const char *[]){line, NULL});
}

static int run(struct options *options)
{
    char *const *words = options->args.items + 1;
    const char *path = *words && names_file(words) ? *words++ : RECORDING_DEFAULT;
    struct error err;
    if (!check_words(options, words, &err))
        return console_fail(&err);
    if (!*words && core_recognise(path))
        return inspect_file(options, path, (const char *[]){"status", "rss", NULL});
    scoped_free char *line = words_join(words);
    return report_on_file(options, path, *words ? line : "summary");
}

static const struct subcommand report = {
    .name = "report",
    .arguments = "[FILE] [REPORT] [WORDS...]",
    .help = "a report from a recording or a core file; with --tui, browse it",
    .topic = SUBCOMMANDS_INSPECTING,
    .run = run,
};
REGISTER(subcommands, report);
