#include "base/units.h"
#include "cli/batch.h"
#include "commands/pages/pages.h"
#include "compat/share_compare.h"

#include <string.h>
#include <unistd.h>

#define FLAGS "r:t:T:paosSmjHh"
#define FRAMES_MAX 100000

static const char usage[] =
    "usage: meminspect share PID           that process and its descendants\n"
    "       meminspect share PID PID...    just those processes\n"
    "       meminspect share -r REF -t TARGET [FLAGS]\n"
    "\n"
    "The last form shows how much of each of TARGET's mappings is shared with REF.\n"
    "Each is a pid, or a directory that the command `dump DIR` wrote.\n"
    "\n"
    "  -p        percent of each mapping's size, not kilobytes\n"
    "  -a        only mappings with no name\n"
    "  -o        only mappings that share something\n"
    "  -s -S -m  sort by size, by shared or by mapped\n"
    "  -j        JSON, in pages of 4 KiB\n"
    "  -T N      a timeline in JSON, with {{frame}} in both names running from 0 to N-1\n"
    "  -H        with -T, write index.html and timeline.js into the current directory\n"
    "  -h        this help\n";

struct arguments {
    struct compare_flags flags;
    bool compares, help;
    pid_list pids;
};

static bool take_flag(struct arguments *arguments, int flag, struct error *err)
{
    struct compare_flags *flags = &arguments->flags;
    arguments->compares = true;
    arguments->help |= flag == 'h';
    flags->percent |= flag == 'p';
    flags->anonymous_only |= flag == 'a';
    flags->shared_only |= flag == 'o';
    flags->json |= flag == 'j';
    flags->html |= flag == 'H';
    if (strchr("sSm", flag))
        flags->order = (char)flag;
    if (flag == 'r' || flag == 't')
        *(flag == 'r' ? &flags->reference : &flags->target) = optarg;
    if (flag == 'T' && (!parse_number(optarg, FRAMES_MAX, &flags->frames) || !flags->frames))
        return error_usage(err, "-T takes a number of frames from 1 to %d, not '%s'", FRAMES_MAX, optarg);
    if (flag == ':' || flag == '?')
        return error_usage(err, "-%c %s", optopt, flag == ':' ? "needs a value" : "is no flag of share") ||
               error_remedy(err, "see `meminspect share -h`");
    return true;
}

static bool parse(struct arguments *arguments, const struct options *options, struct error *err)
{
    for (int flag; (flag = getopt((int)options->args.count, options->args.items, ":" FLAGS)) != -1;)
        if (!take_flag(arguments, flag, err))
            return false;
    if (arguments->help)
        return true;
    for (size_t i = (size_t)optind; i < options->args.count; i++)
        if (!parse_pid(options->args.items[i], vec_push(&arguments->pids, 0), err))
            return false;
    struct compare_flags *flags = &arguments->flags;
    if (!arguments->compares)
        return arguments->pids.count ||
               error_usage(err, "share takes a pid, as in `meminspect share 4182`") ||
               error_remedy(err, "see `meminspect share -h`");
    if (!flags->reference || !flags->target || arguments->pids.count)
        return error_usage(err, "these flags go with both -r REF and -t TARGET, and no other pid") ||
               error_remedy(err, "see `meminspect share -h`");
    if (options->format == FORMAT_CSV)
        return error_usage(err, "-r and -t give text, or JSON with -j") ||
               error_remedy(err, "the command `sharing with PID` gives CSV");
    if (!flags->frames && (strstr(flags->reference, FRAME_MARK) || strstr(flags->target, FRAME_MARK)))
        return error_usage(err, "{{frame}} is for a timeline: say how many frames with -T N");
    flags->json |= options->format == FORMAT_JSON;
    return flags->frames || !flags->html ||
           error_usage(err, "-H draws a timeline: say how many frames with -T N");
}

static bool measure(struct group *group, const pid_list *pids, struct error *err)
{
    if (pids->count == 1)
        return group_add_tree(group, pids->items[0], err);
    vec_each (pid, pids)
        if (!group_add(group, *pid, err))
            return false;
    return true;
}

static int show_group(const pid_list *pids, struct console_output *output)
{
    struct error err = {.kind = ERROR_CANCELLED, .cause = "cancelled"};
    SCOPED(group_deinit) struct group group = {0};
    SCOPED(group_tables_deinit) struct group_tables tables = {0};
    if (!measure(&group, pids, &err) || !group_tables_fill(&tables, &group)) {
        console_print(output, &(struct table){.report = "share", .pid = pids->count ? pids->items[0] : 0},
                      &err);
        return EXIT_FAILED;
    }
    bool ok = console_print(output, &tables.members, NULL);
    if (output->format == FORMAT_TEXT)
        ok = ok && (!table_rows(&tables.pairs) || console_print(output, &tables.pairs, NULL)) &&
             console_print(output, &tables.totals, NULL);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

static void arguments_deinit(struct arguments *arguments)
{
    vec_deinit(&arguments->pids);
}

static int run(struct options *options)
{
    struct error err;
    SCOPED(arguments_deinit) struct arguments arguments = {0};
    SCOPED(batch_close) struct console_output output = {0};
    if (!parse(&arguments, options, &err) || !batch_open(options, stdout, &output, &err))
        return console_fail(&err);
    if (arguments.help) {
        fputs(usage, output.file);
        return console_flush(&output) ? EXIT_DONE : EXIT_FAILED;
    }
    if (!arguments.compares)
        return show_group(&arguments.pids, &output);
    return share_compare(&arguments.flags, output.file, &err) ? EXIT_DONE : console_fail(&err);
}

static const struct subcommand share = {
    .name = "share",
    .arguments = "PID [PID...]",
    .help = "what forked processes share; also -r REF -t TARGET (see share -h)",
    .topic = SUBCOMMANDS_INSPECTING,
    .flags = FLAGS,
    .run = run,
};
REGISTER(subcommands, share);
