// The Heap view: where resident memory is, malloc's arenas and size classes, what is lost or pinned.
#include "tui/view.h"

static const struct panel_kind block = {
    .title = "block", .command = "object {id} native", .identity = "field", .opens = &block};

static const struct panel_kind example = {
    .title = "a lost block", .command = "object {example} native", .identity = "field", .opens = &block};

static const struct panel_kind rss = {.title = "resident memory", .command = "rss", .identity = "part"};

static const struct panel_kind arenas = {
    .title = "arenas",
    .command = "heap",
    .refresh = REFRESH_ON_REQUEST,
    .invitation = "walk the heap; the process runs on",
    .empty = "The process has not used malloc.",
    .identity = "arena",
};

static const struct panel_kind sizes = {
    .title = "size classes",
    .command = "heap sizes",
    .refresh = REFRESH_ON_REQUEST,
    .invitation = "walk the heap; the process runs on",
    .empty = "The process has not used malloc.",
    .identity = "size_bytes",
};

static const struct panel_kind pinning_block = {
    .title = "a pinning block", .command = "object {example} native", .identity = "field", .opens = &block};

static const struct panel_kind pinned = {
    .title = "pinned memory",
    .command = "heap pinned",
    .refresh = REFRESH_ON_REQUEST,
    .invitation = "find the blocks that keep free memory resident; the process runs on",
    .empty = "No live block keeps free memory resident.",
    .identity = "example",
    .columns = "type pinned_bytes live_blocks location percent live_bytes",
    .opens = &pinning_block,
};

#define LEAKS_PANEL                                                                          \
    .refresh = REFRESH_ON_REQUEST, .empty = "Nothing is lost: a root reaches every block.",  \
    .identity = "example", .columns = "type lost_bytes lost_blocks location indirect_bytes", \
    .opens = &example

static const struct panel_kind leaks = {
    .title = "leaks",
    .command = "leaks",
    .invitation = "scan for lost blocks; the process stops for seconds a GiB",
    LEAKS_PANEL,
};

static const struct panel_kind snapshot = {
    .title = "leaks in a snapshot",
    .command = "leaks snapshot",
    .invitation = "scan a copy; the stop is short, but memory can double",
    LEAKS_PANEL,
};

static bool is_live(struct target *target)
{
    return target_can(target, TARGET_LIVE | TARGET_READABLE);
}

static const struct view view = {
    .name = "Heap",
    .digit = 6,
    .help =
        "the memory that was there before the attach; v goes on to arenas, sizes, leaks and pinned memory",
    .applies = is_live,
    PANELS(&rss, &arenas, &sizes, &leaks, &snapshot, &pinned),
};
REGISTER(views, view);

static const struct view saved_view = {
    .name = "Heap",
    .digit = 6,
    .help = "where the memory was; v goes on to arenas, sizes, leaks and pinned memory",
    .applies = view_is_for_saved,
    PANELS(&rss, &arenas, &sizes, &leaks, &pinned),
};
REGISTER(views, saved_view);
