#include "cli/batch.h"

#include "base/progress.h"
#include "cli/lines.h"
#include "cli/progress_line.h"
#include "report/command.h"

#include <string.h>
#include <unistd.h>

struct batch {
    struct inspection *inspection;
    struct console_output *output;
    bool shows_progress, failed;
};

bool batch_open(const struct options *options, FILE *otherwise, struct console_output *output,
                struct error *err)
{
    vec_each (item, &options->script)
        if (item->is_file && strcmp(item->text, "-") != 0 && access(item->text, R_OK) != 0)
            return error_errno(err, "cannot read commands from %s", item->text);
    *output = (struct console_output){.file = options->output ? fopen(options->output, "we") : otherwise,
                                      .format = options->format};
    return output->file || error_errno(err, "cannot write to %s", options->output);
}

void batch_close(struct console_output *output)
{
    if (output->file && output->file != stdout && output->file != stderr)
        fclose(output->file);
    output->file = NULL;
}

static bool goes_on(const struct batch *batch)
{
    return !batch->inspection->quitting && !console_signal();
}

static void run_line(struct batch *batch, const char *line)
{
    scoped_table struct table table = {0};
    struct error err;
    struct command_options options = {.default_limit = format_default_limit(batch->output->format)};
    if (batch->shows_progress)
        progress_line_start(0);
    bool ok = command_run_line(batch->inspection, line, options, &table, &err);
    progress_line_stop();
    if (table.report && !console_print(batch->output, &table, ok ? NULL : &err)) {
        batch->inspection->quitting = true;
        ok = false;
    }
    batch->failed |= !ok;
}

static void run_file(struct batch *batch, const char *path)
{
    struct error err;
    struct lines *lines = lines_create(path, &err);
    bool ok = lines != NULL;
    while (ok && goes_on(batch)) {
        const char *line = lines_next(lines);
        if (line)
            run_line(batch, line);
        else if (lines->ended)
            break;
        else if (inspection_poll(batch->inspection, lines->fd, UINT64_MAX))
            ok = lines_fill(lines, &err);
    }
    if (!ok)
        console_fail(&err);
    batch->failed |= !ok;
    lines_destroy(lines);
}

bool batch_run(struct inspection *inspection, const struct options *options, const char *const *defaults,
               struct console_output *output)
{
    struct batch batch = {
        .inspection = inspection, .output = output, .shows_progress = options->shows_progress};
    // Interrupted, the default script cuts its wait short and still reports what it has.
    for (; !options->script.count && *defaults && !inspection->quitting; defaults++) {
        run_line(&batch, *defaults);
        progress_resume();
    }
    for (size_t i = 0; i < options->script.count && goes_on(&batch); i++)
        (options->script.items[i].is_file ? run_file : run_line)(&batch, options->script.items[i].text);
    return !batch.failed;
}
