#include "cli/frontend.h"

#include "base/progress.h"
#include "cli/batch.h"
#include "cli/progress_line.h"
#include "memory/file_places.h"
#include "store/recorder.h"

#include <unistd.h>

static const struct frontend *choose(const struct options *options)
{
    return options->batch ? NULL : options->frontend;
}

bool frontend_is_interactive(const struct options *options)
{
    return !options->batch &&
           (options->frontend || (!options->output && isatty(STDOUT_FILENO) && isatty(STDIN_FILENO)));
}

static int drive(struct inspection *inspection, const struct options *options, const char *const *defaults,
                 struct console_output *output)
{
    const struct frontend *frontend = choose(options);
    struct error err;
    if (!frontend)
        return batch_run(inspection, options, defaults, output) ? EXIT_DONE : EXIT_FAILED;
    return frontend->run(inspection, output, &err) ? EXIT_DONE : console_fail(&err);
}

static void say_notice(void *options, const char *text)
{
    const struct frontend *frontend = choose(options);
    progress_line_clear();
    console_say("%s", text);
    if (frontend->repeat)
        frontend->repeat(text);
}

// Someone is waiting at the terminal, and no front end is there yet to show progress.
static bool fill_with_progress(struct inspection *inspection, struct options *options,
                               frontend_source *source, void *context, struct error *err)
{
    progress_listen(
        (struct progress_listener){.step = progress_line_step, .notice = say_notice, .context = options});
    progress_line_start(0);
    progress_step("starting", 0, 0);
    bool ok = source(inspection, options, context, err);
    progress_line_stop();
    console_init();
    return ok;
}

int frontend_inspect(struct options *options, frontend_source *source, void *context,
                     const char *const *defaults)
{
    SCOPED(batch_close) struct console_output output = {0};
    struct error err;
    if (!batch_open(options, stdout, &output, &err))
        return console_fail(&err);
    console_catch_signals();
    SCOPED(inspection_deinit) struct inspection inspection;
    if (!inspection_init(&inspection, &options->inspection, &err) ||
        !(choose(options) ? fill_with_progress(&inspection, options, source, context, &err)
                          : source(&inspection, options, context, &err)))
        return console_fail(&err);
    int status = drive(&inspection, options, defaults, &output);
    progress_resume();
    file_places_notice_unmatched();
    if (!inspection_leave(&inspection, &err))
        return console_fail(&err);
    return status ?: recorder_has_failed() ? EXIT_FAILED : inspection.leak_found ? EXIT_LEAK : EXIT_DONE;
}
