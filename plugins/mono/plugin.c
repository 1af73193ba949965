// Without Mono's headers the profiler library is not built, and the plugin serves only `trim` and `rss`.
#include "mono/collector.h"
#include "mono/connection.h"
#include "mono/launch.h"
#include "mono/objects.h"
#include "mono/runtime.h"

#ifdef HAVE_MONO_LIBRARY
static void prepare_run(char *const *argv, const struct trace_options *options)
{
    if (launches_mono(argv))
        connection_prepare_run(options);
}

// At once, so that the history begins with the attach. A failure shows when a report needs the library.
static void attach(struct target *target)
{
    if (!target->options->sites_only)
        connection_open(target, ERROR_LOGGED);
}
#endif

static const struct runtime mono = {
    .name = "mono",
    .detect = runs_mono,
    .find_heap = sgen_find_heap,
    .call_gate = &mono_call_gate,
#ifdef HAVE_MONO_LIBRARY
    .objects = &mono_objects,
    .read_collector = mono_read_collector,
    .prepare_run = prepare_run,
    .before_counting = attach,
    .attach = attach,
    .leave = connection_leave,
#endif
};
REGISTER(runtimes, mono);
