// A panel on the screen: its table, its selection, and the jobs that keep it current.
#pragma once

#include "report/labels.h"
#include "tui/jobs.h"
#include "tui/panels/listing.h"

struct panel_column {
    int index;             // in the table; SPARK_COLUMN for the sparkline
    int width;             // it only grows, so that columns keep still
    int left, shown_width; // as last drawn; 0 wide if there was no room
    label_list labels;     // of locations, while it is being drawn
};

#define SPARK_COLUMN (-1)

enum detail_state {
    DETAIL_NONE,
    DETAIL_QUICK, // the slow part is still to come
    DETAIL_WHOLE,
};

struct panel {
    const struct panel_kind *kind;
    struct target *target;
    word_list words;
    void *state;

    struct answer *answer;   // NULL until there is one
    struct listing *listing; // with the answer
    char *failure;           // of the last try, or NULL
    void *detail;
    uint64_t detail_identity;
    enum detail_state detail_state;

    char *filter;
    const struct column *order;
    bool reversed;
    struct place place;
    VEC(struct panel_column) columns; // the most wanted first
    struct area body;                 // as last drawn

    bool asked;                    // the command is to run now
    bool stale;                    // it should run again,
    uint64_t due_ms;               // but not before this
    bool halted;                   // the user cancelled; only the user starts it again
    bool asks_to_pause, may_pause; // its command would pass --max-pause; the user has allowed that, once
    bool unarranged;               // the filter or the order has changed
    struct panel_job *job;
    bool closed; // it goes when its job is done
};

// Takes over `words`.
struct panel *panel_create(const struct panel_kind *kind, struct target *target, word_list *words);
void panel_close(struct panel *panel);

// Sends the job that the panel needs next, if any.
void panel_update(struct panel *panel, bool frozen);
void panel_refresh(struct panel *panel);
void panel_set_filter(struct panel *panel, const char *text);
void panel_sort(struct panel *panel, const struct column *order, bool reversed);
void panel_move(struct panel *panel, long rows);

// A new string that asks about an ERROR_PAUSE.
char *pause_question(const struct error *err);

size_t panel_rows(const struct panel *panel);
// Whether its rows are those of the filter and the order that the user last asked for.
bool panel_is_settled(const struct panel *panel);
struct draw_context panel_draw_context(const struct panel *panel);

// panel_draw.c
void panel_draw(struct panel *panel, struct area area);

// panel_grid.c
void panel_draw_grid(struct panel *panel, struct area area);
// Sorts by the column `step` places to the right; 0 inverts the order.
void panel_sort_step(struct panel *panel, int step);
void panel_sort_at(struct panel *panel, int screen_column);
