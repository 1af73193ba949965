#include "cli/frontend.h"

#include "base/progress.h"
#include "cli/batch.h"
#include "store/recorder.h"
#include "tui/tui.h"

#include <unistd.h>

static const struct frontend *choose(const struct options *options)
{
    if (options->batch)
        return NULL;
    return options->frontend
               ?: !options->output && isatty(STDOUT_FILENO) && isatty(STDIN_FILENO) ? &tui_frontend
                                                                                    : NULL;
}

bool frontend_is_interactive(const struct options *options)
{
    return choose(options) != NULL;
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
        !source(&inspection, options, context, &err))
        return console_fail(&err);
    int status = drive(&inspection, options, defaults, &output);
    progress_resume();
    if (!inspection_leave(&inspection, &err))
        return console_fail(&err);
    return status ?: recorder_has_failed() ? EXIT_FAILED : inspection.leak_found ? EXIT_LEAK : EXIT_DONE;
}
