// The options of batch mode and of the agent.
#include "base/pause.h"
#include "base/regex.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/options.h"
#include "commands/session/controls.h"
#include "inject/transfers/resume_room.h"
#include "memory/file_places.h"
#include "trace/layout.h"

#include <string.h>

#define INTERVAL_MIN_MS 10

OPTION(batch_option, .name = "--batch", .topic = OPTIONS_OUTPUT,
       .help = "no screen: run the commands, or wait 5s and report")
{
    return options->batch = true;
}

OPTION(command_option, .name = "-e", .argument = "COMMAND", .topic = OPTIONS_OUTPUT,
       .help = "run a command; `-e help` lists them")
{
    vec_push(&options->script, (struct script_item){.text = value});
    return options->batch = true;
}

OPTION(file_option, .name = "-x", .argument = "FILE", .topic = OPTIONS_OUTPUT,
       .help = "run the commands in a file; - is standard input")
{
    vec_push(&options->script, (struct script_item){.is_file = true, .text = value});
    return options->batch = true;
}

OPTION(format_option, .name = "--format", .argument = "text|csv|json", .topic = OPTIONS_OUTPUT,
       .help = "how results are written")
{
    static const char *const names[] = {[FORMAT_TEXT] = "text", [FORMAT_CSV] = "csv", [FORMAT_JSON] = "json"};
    for (options->format = 0; options->format < COUNT_OF(names); options->format++)
        if (strcasecmp(value, names[options->format]) == 0)
            return true;
    return error_usage(err, "'%s' is not a format", value) || error_remedy(err, "choose text, csv or json");
}

OPTION(output_option, .name = "--output", .argument = "FILE", .topic = OPTIONS_OUTPUT,
       .help = "where results go")
{
    options->output = value;
    return true;
}

OPTION(depth_option, .name = "--bt", .argument = "N", .topic = OPTIONS_TRACING,
       .help = "stack depth, 0 to 128 (16); 0 keeps the location alone")
{
    return options->inspection.trace.depth_given = parse_depth(value, &options->inspection.trace.depth, err);
}

OPTION(sample_option, .name = "--sample", .argument = "SIZE|auto", .topic = OPTIONS_TRACING,
       .help = "sample about once per SIZE bytes; 0 is exact (auto; 0 in batch)")
{
    struct trace_options *trace = &options->inspection.trace;
    return trace->sample_given = parse_sampling(value, &trace->sampling, err);
}

OPTION(skip_option, .name = "--skip", .argument = "REGEX", .topic = OPTIONS_TRACING,
       .help = "more wrapper functions to look past")
{
    text_append(&options->skip_pattern, "%s(%s)", options->skip_pattern ? "|" : "", value);
    if (TAKE(options->inspection.skip))
        regfree(&options->skip);
    // Alone first, so that an error quotes what was typed.
    if (!regex_compile(value, &options->skip, err))
        return false;
    regfree(&options->skip);
    if (!regex_compile(options->skip_pattern, &options->skip, err))
        return false;
    options->inspection.skip = &options->skip;
    return true;
}

OPTION(debug_dir_option, .name = "--debug-dir", .argument = "DIR", .topic = OPTIONS_OUTPUT,
       .help = "more debug files, programs and libraries, matched by build ID")
{
    return file_places_add_debug_dir(value, err);
}

OPTION(sysroot_option, .name = "--sysroot", .argument = "DIR", .topic = OPTIONS_RECORDING,
       .help = "the root under which a core's programs and libraries are")
{
    return file_places_set_sysroot(value, err);
}

OPTION(hook_option, .name = "--hook", .argument = "SPEC", .topic = OPTIONS_TRACING,
       .help = "count a pool's own function, as in 'alloc:pool_get(pool,size)'")
{
    struct pool_hook hook;
    return pool_hook_parse(value, &hook, err) && vec_push(&options->inspection.trace.pool_hooks, hook);
}

OPTION(follow_option, .name = "--follow-forks", .topic = OPTIONS_TRACING,
       .help = "count each child too; `sites sum` adds them up")
{
    return options->inspection.trace.follow_forks = true;
}

OPTION(family_option, .name = "--family", .topic = OPTIONS_TRACING,
       .help = "the process and all its descendants, running or yet to come")
{
    return options->inspection.family = options->inspection.trace.follow_forks = true;
}

OPTION(limit_option, .name = "--memory-limit", .argument = "SIZE", .topic = OPTIONS_SAFETY,
       .help = "the most that the agents may hold; beyond it they sample (by the headroom)")
{
    uint64_t *limit = &options->inspection.trace.memory_limit;
    return parse_size(value, limit, err) &&
           ((*limit >= MEMORY_LIMIT_MIN && *limit <= MEMORY_LIMIT_MAX) ||
            error_usage(err, "it must be from %s to %s", format_size(MEMORY_LIMIT_MIN).text,
                        format_size(MEMORY_LIMIT_MAX).text));
}

OPTION(interval_option, .name = "--interval", .argument = "TIME", .topic = OPTIONS_TRACING,
       .help = "time between snapshots (1s)")
{
    return parse_duration(value, &options->inspection.interval_ms, err) &&
           (options->inspection.interval_ms >= INTERVAL_MIN_MS ||
            error_usage(err, "it must be at least %dms", INTERVAL_MIN_MS));
}

OPTION(pause_option, .name = "--max-pause", .argument = "TIME", .topic = OPTIONS_SAFETY,
       .help = "the longest stop that a command may cause (2s), or `none`")
{
    uint64_t limit_ms = PAUSE_UNLIMITED;
    if (strcasecmp(value, "none") != 0 && !parse_duration(value, &limit_ms, err))
        return error_remedy(err, "%s%s`none` allows any stop", err->remedy, *err->remedy ? "; " : "");
    pause_set_limit_ms(MIN(limit_ms, PAUSE_UNLIMITED));
    return limit_ms || error_usage(err, "it must be at least 1ms") ||
           error_remedy(err, "`none` allows any stop");
}

OPTION(no_inject_option, .name = "--no-inject", .topic = OPTIONS_SAFETY,
       .help = "read only: put no agent into the process, and call nothing there")
{
    return options->inspection.no_inject = true;
}

OPTION(keep_option, .name = "--keep", .topic = OPTIONS_TRACING,
       .help = "leave the agent counting; the next attach carries on from it")
{
    return options->inspection.keep = true;
}

OPTION(seccomp_option, .name = "--ignore-seccomp", .topic = OPTIONS_SAFETY,
       .help = "inject although the seccomp filter cannot be checked")
{
    return options->inspection.trace.ignore_seccomp = true;
}

OPTION(short_transfers_option, .name = "--allow-short-transfers", .topic = OPTIONS_SAFETY,
       .help = "stop a thread even if its read or write then returns a short count")
{
    resume_room_accept_short_counts();
    return true;
}
