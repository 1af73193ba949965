// `meminspect watch`, with the flags of xmemck.
#include "base/progress.h"
#include "base/regex.h"
#include "base/units.h"
#include "cli/batch.h"
#include "cli/fail_on_leak.h"
#include "store/recorder.h"
#include "subcommands/watch_output.h"

#include <unistd.h>

#define FLAGS "p:d:s:t:v:n:m:"
#define PERIOD_MIN_MS 10

static bool trace_wanted;

OPTION(trace_option, .name = "--trace", .topic = OPTIONS_TRACING,
       .help = "watch: attach to a process that starts to look leaky")
{
    return trace_wanted = true;
}

struct watching {
    struct watch_rule *rules; // room for one for each word, because a compiled pattern must not move
    size_t rule_count;
    struct halves_rule halves; // in force
    const char *exclude;       // for the next -m
    int idle_flag;             // one that no -m has followed yet

    struct console_output output;
    bool matched, leak_found, unwritable;
};

static void watching_deinit(struct watching *watching)
{
    for (size_t i = 0; i < watching->rule_count; i++) {
        regfree(&watching->rules[i].select);
        if (watching->rules[i].excludes)
            regfree(&watching->rules[i].exclude);
    }
    free(watching->rules);
    batch_close(&watching->output);
}

static bool add_rule(struct watching *watching, const char *pattern, struct error *err)
{
    struct watch_rule *rule = &watching->rules[watching->rule_count];
    rule->halves = watching->halves;
    if (rule->halves.start_percent >= rule->halves.stop_percent)
        return error_usage(err, "-s (%u) must be below -t (%u)", rule->halves.start_percent,
                           rule->halves.stop_percent);
    if (!regex_compile(pattern, &rule->select, err))
        return false;
    watching->rule_count++;
    watching->idle_flag = 0;
    return !watching->exclude ||
           (rule->excludes = regex_compile(TAKE(watching->exclude), &rule->exclude, err));
}

static bool take_percent(int flag, const char *value, unsigned *percent, struct error *err)
{
    uint64_t number = 0;
    if (!parse_number(value, 100, &number))
        return error_usage(err, "-%c takes a whole percentage from 0 to 100, not '%s'", flag, value);
    *percent = (unsigned)number;
    return true;
}

static bool take_flag(struct watching *watching, struct options *options, int flag, const char *value,
                      struct error *err)
{
    struct halves_rule *halves = &watching->halves;
    char *end = NULL;
    watching->idle_flag = flag == 'p' ? watching->idle_flag : flag;
    switch (flag) {
    case 'p':
        return (parse_duration(value, &options->inspection.interval_ms, err) &&
                options->inspection.interval_ms >= PERIOD_MIN_MS) ||
               error_usage(err, "-p takes the seconds between scans, 0.01 or more, not '%s'", value);
    case 'd':
        halves->allowed_percent = strtod(value, &end);
        return (end != value && !*end && halves->allowed_percent >= 0) ||
               error_usage(err, "-d takes a percentage, 0 or more, not '%s'", value);
    case 's':
        return take_percent(flag, value, &halves->start_percent, err);
    case 't':
        return take_percent(flag, value, &halves->stop_percent, err);
    case 'v':
        return parse_number(value, UINT32_MAX, &halves->fewest) ||
               error_usage(err, "-v takes a number of samples, not '%s'", value);
    case 'n':
        watching->exclude = value;
        return true;
    case 'm':
        return add_rule(watching, value, err);
    default:
        return error_usage(err, "-%c needs a value", optopt);
    }
}

static bool parse(struct watching *watching, struct options *options, struct error *err)
{
    char **words = options->args.items;
    for (int flag; (flag = getopt((int)options->args.count, words, "+:" FLAGS)) != -1;)
        if (!take_flag(watching, options, flag, optarg, err))
            return false;
    if (words[optind] || !watching->rule_count)
        return error_usage(err, "say what to watch with -m, as in `meminspect watch -m %s`",
                           words[optind] ?: "PATTERN");
    if (options->script.count || options->frontend)
        return error_usage(err, "watch runs no commands and has no screen") ||
               error_remedy(err, "add --record FILE, and use `report`");
    if (trace_wanted && options->inspection.no_inject)
        return error_usage(err, "--trace changes the process, which --no-inject forbids") ||
               error_remedy(err, "leave one out");
    if (watching->idle_flag)
        console_say("note: -%c comes after the last -m, so it does nothing", watching->idle_flag);
    options_prefer_auto_sampling(options);
    return true;
}

static void judged(void *context, const struct watch_result *result)
{
    struct watching *watching = context;
    watching->matched = true;
    watching->leak_found |= result->verdict == VERDICT_GROWING;
    watching->unwritable = watching->unwritable || !watch_print(&watching->output, result);
}

static int run(struct options *options)
{
    SCOPED(watching_deinit)
    struct watching watching = {
        .rules = xcalloc(options->args.count, sizeof(struct watch_rule)),
        .halves = {.allowed_percent = 5, .start_percent = 40, .stop_percent = 90, .fewest = 20},
    };
    bool fail_on_leak = fail_on_leak_take_over();
    struct error err;
    if (!parse(&watching, options, &err) || !batch_open(options, stdout, &watching.output, &err))
        return console_fail(&err);
    console_catch_signals();
    struct watcher_options wanted = {watching.rules, watching.rule_count, trace_wanted, judged, &watching};
    SCOPED(inspection_deinit) struct inspection inspection;
    if (!inspection_init(&inspection, &options->inspection, &err) ||
        !watcher_start(&inspection, &wanted, &err))
        return console_fail(&err);
    while (!console_signal() && !watching.unwritable && !inspection.quitting)
        inspection_poll(&inspection, -1, UINT64_MAX);
    progress_resume();
    watcher_stop();
    if (!watching.matched)
        console_say("note: no process ever matched");
    if (!inspection_leave(&inspection, &err))
        return console_fail(&err);
    return watching.unwritable || recorder_has_failed() ? EXIT_FAILED
           : fail_on_leak && watching.leak_found        ? EXIT_LEAK
                                                        : EXIT_DONE;
}

static const struct subcommand watch = {
    .name = "watch",
    .arguments = "[-p SECONDS] [-d|-s|-t PERCENT] [-v N] [-n REGEX] -m REGEX...",
    .help = "leak verdicts for the processes that match, as each ends",
    .topic = SUBCOMMANDS_INSPECTING,
    .flags = FLAGS,
    .run = run,
};
REGISTER(subcommands, watch);
