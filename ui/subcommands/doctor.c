#include "commands/session/doctor.h"

#include "base/clock.h"
#include "cli/batch.h"

// A row is too long for a line, so as text its cost and remedy go below it.
static void print_findings(FILE *out, const struct table *table)
{
    for (size_t row = 0; row < table_rows(table); row++) {
        const union cell *cells = table_row(table, row);
        for (size_t i = 2; i < table->columns.count; i++) {
            scoped_free char *text = cell_format(COLUMN_TEXT, cells[i]);
            if (i == 2)
                fprintf(out, "%-8s %-14s %s\n", cells[1].text, cells[0].text, text);
            else if (cells[i].text)
                fprintf(out, "%23s %s: %s\n", "", table->columns.items[i]->key, text);
        }
    }
}

static int run(struct options *options)
{
    struct error err;
    pid_t pid = 0;
    SCOPED(process_close) struct process process = {.dir = -1, .pidfd = -1};
    SCOPED(batch_close) struct console_output output = {0};
    if (options->args.count > 2)
        return console_usage("doctor takes at most one pid");
    if ((options->args.count == 2 &&
         (!parse_target(options->args.items[1], &pid, &err) || !process_open(&process, pid, &err))) ||
        !batch_open(options, stdout, &output, &err))
        return console_fail(&err);
    scoped_table struct table table = {.time_ms = clock_wall_ms()};
    bool traceable = doctor_examine(pid ? &process : NULL, &table);
    if (options->format == FORMAT_TEXT)
        print_findings(output.file, &table);
    else
        write_table(output.file, options->format, &table);
    return console_flush(&output) && traceable ? EXIT_DONE : EXIT_FAILED;
}

static const struct subcommand doctor = {
    .name = "doctor",
    .arguments = "[PID]",
    .help = "what will work here, what will not, and how to mend it",
    .topic = SUBCOMMANDS_UPKEEP,
    .run = run,
};
REGISTER(subcommands, doctor);
