// A view is a tab of the screen: one file that REGISTERs a descriptor. It shows panels. A panel is the table
// of a command, and sorting, filtering, selection, scrolling, progress, cancelling and help come with it:
//
//     static const struct panel_kind instances = {.title = "instances", .command = "instances {type}"};
//     static const struct panel_kind types = {
//         .command = "types", .refresh = REFRESH_ON_TICK, .identity = "type", .opens = &instances};
//     static const struct view view = {.name = "Types", .digit = 7, .help = "...", PANELS(&types)};
//     REGISTER(views, view);
//
// Two threads keep the screen alive. Hooks marked "core" run on the inspection's thread: they may use the
// target, take their time and call progress_step(), and must not draw. Hooks marked "screen" must be quick,
// and may use only what their `draw_context` holds, never a target. So a core hook copies what a screen hook
// draws. A panel keeps its table: a stack in a cell must last as long as the table or the target does. The
// tables of `sites`, `diff` and `trend` are packed (report/table.h), so hooks read their rows with
// table_cell().
#pragma once

#include "report/command.h"
#include "tui/widgets/draw.h"

#define SPARK_POINTS 16

// What a core hook works on.
struct fetch_context {
    struct target *target; // live or recorded
    const struct panel_kind *kind;
    char *const *words; // the panel's command, with its {columns} filled in
    size_t word_count;
    const char *filter;    // for `fetch`, where the panel has a `draw_body`; or NULL
    struct table *table;   // what the command answered; only `fetch` may change it
    const void *data;      // for a row's hooks: from `fetch`
    const union cell *row; // for a row's hooks
    bool thorough;         // see `describe`
    struct error *err;     // for `fetch`
};

// What a screen hook works on.
struct draw_context {
    const struct panel_kind *kind;
    const struct table *table; // filtered and sorted
    const union cell *row;     // the selected one, with symbolized stacks; or NULL
    const union cell *cells;   // the same row, even before its stacks are symbolized: do not read those
    const void *data;          // from `fetch`, or NULL
    const void *detail;        // from `describe` for that row; NULL until it is there
    const char *filter;        // or NULL
    void *state;               // `state_size` bytes, zeros at first, for screen hooks alone
};

// The cell of `row` in the column with this key. There must be one.
static inline union cell cell_at(const struct table *table, const union cell *row, const char *key)
{
    return row[table_column(table, key)];
}

// In a command below, a word `{key}` stands for the selected row's cell in that column, and `{pid}`, where
// there is no such column, for the target's pid.
struct view_key {
    int key;           // a character, or a KEY_ of curses.h
    const char *name;  // how to show the key, if it is no plain character
    const char *label; // a word for the bottom line; NULL leaves it out there
    const char *help;  // NULL leaves it out of the help

    bool (*applies)(const struct draw_context *context); // screen: whether to offer it now; may be NULL
    const char *question; // for a `command` that loses something: it waits for a yes to this

    // One of these.
    const char *command;            // a control: what it did is said; all is refreshed
    const struct panel_kind *opens; // on top of this panel; Esc comes back
    void (*press)(const struct draw_context *context, int key); // screen
    char *(*work)(struct target *target, int key); // core: a new string to say, or NULL; all is refreshed
};

#define KEYS(array) .keys = (array), .key_count = COUNT_OF(array)

enum refresh {
    REFRESH_ON_SHOW,    // when it is first shown, after a control, and on `u`
    REFRESH_ON_TICK,    // also with each snapshot; a slow command is run less often
    REFRESH_ON_REQUEST, // on `u` alone: for whatever pauses the target or costs much
};

struct panel_kind {
    const char *title;
    const char *command; // NULL leaves it to `fetch` to fill the table
    const char *words;   // for `fetch`, in place of a command
    enum refresh refresh;
    bool (*applies)(
        const struct draw_context *context); // screen, given NULL: whether `v` stops at it; may be NULL
    const char
        *invitation;   // for REFRESH_ON_REQUEST, what `u` will do: "scan for leaks; it pauses the process"
    const char *empty; // what to say when there are no rows

    // Column keys, separated by spaces.
    // Those that keep the selection on its row as rows move. NULL: its ids, addresses, times and text.
    const char *identity;
    // To show, the most wanted first: the last go when the screen is narrow. Text stands to the right of
    // numbers, and the most wanted text last. NULL: all that are no `detail`.
    const char *columns;
    const char *sort; // NULL: the command's own order

    const struct panel_kind *opens; // on Enter
    const struct view_key *keys;    // they outrank the screen's own; see doc/screen.md for those
    size_t key_count;

    // Core, after the command: whatever else the panel draws, such as a series for a chart. To fail, set
    // `err`. `discard` frees it, on either thread; NULL means free().
    void *(*fetch)(const struct fetch_context *fetch_context);
    void (*discard)(void *data);
    // Core, for the rows on the screen: up to SPARK_POINTS values, oldest first, for a TREND column.
    size_t (*spark)(const struct fetch_context *fetch_context, double *values);
    // Core, for the selected row: what `draw_detail` needs. With `describe_twice`, it is asked again with
    // `thorough` set, for the slow part. `discard_detail` is like `discard`.
    void *(*describe)(const struct fetch_context *fetch_context);
    void (*discard_detail)(void *detail);
    bool describe_twice;

    // Screen. The banner stands above the table, on `banner_lines` or at most half the room.
    int banner_lines;
    void (*draw_banner)(struct area area, const struct draw_context *context);
    // Screen. In place of `empty`.
    void (*draw_empty)(struct area area, const struct draw_context *context);
    // Screen. The pane below the table; NULL shows the row's stack, if it has one.
    void (*draw_detail)(struct area area, const struct draw_context *context);
    // Screen. In place of the table; such a panel moves its own selection, with `keys` and `click`.
    void (*draw_body)(struct area area, const struct draw_context *context);
    void (*click)(const struct draw_context *context, int line, int column);
    // Screen. For such a panel: the row of its table that is selected, or NULL. May be NULL.
    const union cell *(*selected)(const struct draw_context *context);
    size_t state_size;
    void (*state_deinit)(void *state);
};

static inline bool panel_kind_applies(const struct panel_kind *kind)
{
    return !kind->applies || kind->applies(NULL);
}

struct view {
    const char *name; // "Maps"
    int digit;        // its key and its place; 0 comes last, as on a keyboard
    const char *help;
    // Core, and quick: whether the tab is shown for this target. NULL: if the target has what the first
    // panel's command needs, or had it before it ended.
    bool (*applies)(struct target *target);
    const struct panel_kind *const *panels; // ends with NULL; `v` goes round them
};

// clang-format off
#define PANELS(...) .panels = (const struct panel_kind *const[]){__VA_ARGS__, NULL}
// clang-format on

REGISTRY(views, struct view);

// An `applies` for a view of a core file.
static inline bool view_is_for_saved(struct target *target)
{
    return target_can(target, TARGET_SAVED);
}

// Something for every view, such as a recording's time cursor. Every member may be NULL.
struct screen_addon {
    bool (*applies)(struct target *target); // core, and quick
    char *(*label)(struct target *target);  // core: a new string for the header
    const struct view_key *keys;            // with `command` or `work`
    size_t key_count;
};

REGISTRY(screen_addons, struct screen_addon);
