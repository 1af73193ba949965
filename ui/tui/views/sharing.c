#include "base/clock.h"
#include "base/units.h"
#include "commands/pages/pages.h"
#include "tui/views/page_map.h"

#define POINTS_MAX 1024
#define PF_FORKNOEXEC 0x40

// Kept for each target; the screen gets a copy.
struct sharing_history {
    bool chosen;
    pid_t peer;
    struct sharing_stats total;
    size_t count;
    struct chart_point points[POINTS_MAX];
};

static const struct slot_type history_slot = {.size = sizeof(struct sharing_history)};

static struct sharing_history *history_of(struct target *target)
{
    return target_slot(target, &history_slot);
}

// Whether it is alive and still runs the program that it was forked from.
static bool is_fork(pid_t pid)
{
    struct process_stat stat;
    SCOPED(process_close) struct process process;
    return process_open(&process, pid, ERROR_LOGGED) && process_stat(&process, &stat) &&
           stat.flags & PF_FORKNOEXEC;
}

// The likeliest first: a worker's parent, a master's workers, and then anyone.
static void list_peers(const struct process *process, pid_list *peers)
{
    scoped_vec pid_list children = {0};
    if (pagemap_shows_frames()) {
        if (is_fork(process->pid) && sharing_default_peer(process))
            vec_push(peers, sharing_default_peer(process));
        process_children(process, &children);
    }
    vec_each (child, &children)
        if (is_fork(*child))
            vec_push(peers, *child);
    vec_push(peers, SHARING_ANYONE);
}

// Stays with the peer if it is still one, and then moves on by `steps`.
static void choose_peer(struct target *target, size_t steps)
{
    struct sharing_history *history = history_of(target);
    scoped_vec pid_list peers = {0};
    list_peers(&target->process, &peers);
    size_t at = 0;
    for (size_t i = 0; i < peers.count && (history->chosen || steps); i++)
        if (peers.items[i] == history->peer)
            at = (i + steps) % peers.count;
    history->chosen |= steps != 0;
    if (peers.items[at] != history->peer)
        history->count = 0;
    history->peer = peers.items[at];
}

static char *next_peer(struct target *target, int key)
{
    (void)key;
    choose_peer(target, 1);
    return xstrdup(pagemap_shows_frames() ? "`w` goes round the parent, the forked children and anyone"
                                          : "only with sudo does the kernel tell with whom a page is shared");
}

// When it is full, every other point goes.
static void add_point(struct sharing_history *history, struct chart_point point)
{
    if (history->count == POINTS_MAX) {
        history->count /= 2;
        for (size_t i = 0; i < history->count; i++)
            history->points[i] = history->points[2 * i];
    }
    history->points[history->count++] = point;
}

static void *fetch(const struct fetch_context *fetch_context)
{
    struct sharing_history *history = history_of(fetch_context->target);
    choose_peer(fetch_context->target, 0);
    const struct sharing *sharing = page_map_measure(fetch_context, history->peer);
    if (!sharing)
        return NULL;
    sharing_table(fetch_context->table, sharing);
    history->total = sharing_total(sharing);
    add_point(history,
              (struct chart_point){.time_ms = clock_wall_ms(), .value = (double)history->total.shared_bytes});
    struct sharing_history *copy = xmalloc(sizeof *copy);
    *copy = *history;
    return copy;
}

static void draw_history(struct area area, const struct draw_context *context)
{
    const struct sharing_history *history = context->data;
    if (!history)
        return;
    struct pen pen = pen_at(area_take_top(&area, 1), 0);
    double change = (double)history->total.shared_bytes - history->points[0].value;
    pen_print(&pen, STYLE_STRONG, " %s", format_size((double)history->total.shared_bytes).text);
    pen_print(&pen, STYLE_PLAIN, " of %s shared with ",
              format_size((double)history->total.mapped_bytes).text);
    if (history->peer)
        pen_print(&pen, STYLE_STRONG, "pid %d", history->peer);
    else
        pen_print(&pen, STYLE_STRONG, "anyone");
    if (change != 0)
        pen_print(&pen, change < 0 ? STYLE_WARN : STYLE_GOOD, "   %s%s in %s", change < 0 ? "" : "+",
                  format_size(change).text,
                  format_duration(
                      (double)(history->points[history->count - 1].time_ms - history->points[0].time_ms))
                      .text);
    draw_chart(area, &(struct chart){.points = history->points,
                                     .count = history->count,
                                     .type = COLUMN_BYTES,
                                     .style = STYLE_GOOD,
                                     .from_zero = true});
}

static const struct view_key copies_keys[] = {
    {.key = 'c', .label = "start", .help = "follow copy-on-write, from zero", .command = "cow start"},
    {.key = 'C', .label = "stop", .help = "stop following it", .command = "cow stop"},
};

static const struct panel_kind copies = {
    .title = "copies",
    .command = "cow",
    .refresh = REFRESH_ON_TICK,
    .empty = "no page has been copied yet",
    .identity = "location",
    KEYS(copies_keys),
};

static const struct view_key mappings_keys[] = {
    {.key = 'w', .label = "with", .help = "compare with the next relative", .work = next_peer},
};

static const struct panel_kind mappings = {
    .title = "mappings",
    .refresh = REFRESH_ON_TICK,
    .identity = "start",
    .columns = "name mapped_bytes shared_bytes unshared_bytes size_bytes start swap_bytes",
    .sort = "mapped_bytes",
    KEYS(mappings_keys),
    .fetch = fetch,
    .describe = page_map_describe,
    .banner_lines = 6,
    .draw_banner = draw_history,
    .draw_detail = page_map_draw,
};

static const struct view view = {
    .name = "Sharing",
    .digit = 5,
    .help = "what is still shared with a relative, and which lines have had pages copied",
    .applies = page_map_applies,
    PANELS(&mappings, &copies),
};
REGISTER(views, view);
