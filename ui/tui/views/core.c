// The views that only a core file has: its mappings without their pages, and its threads.
#include "tui/view.h"

static const struct panel_kind mappings = {
    .title = "mappings",
    .command = "maps",
    .identity = "start",
    .columns = "name rss_bytes use size_bytes start permissions",
};

static const struct view maps_view = {
    .name = "Maps",
    .digit = 4,
    .help = "each mapping, and how much of it holds data",
    .applies = view_is_for_saved,
    PANELS(&mappings),
};
REGISTER(views, maps_view);

static const struct panel_kind threads = {.title = "threads", .command = "threads", .identity = "tid"};

static const struct view threads_view = {
    .name = "Threads",
    .digit = 8,
    .help = "each thread's stack",
    .applies = view_is_for_saved,
    PANELS(&threads),
};
REGISTER(views, threads_view);
