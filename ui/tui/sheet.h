// A sheet on the screen: its table, its selection, and the jobs that keep it current.
#pragma once

#include "tui/jobs.h"
#include "tui/listing.h"

struct sheet_column {
    int index;             // in the table; SPARK_COLUMN for the sparkline
    int width;             // it only grows, so that columns keep still
    int left, shown_width; // as last drawn; 0 wide if there was no room
};

#define SPARK_COLUMN (-1)

enum detail_state {
    DETAIL_NONE,
    DETAIL_QUICK, // the slow part is still to come
    DETAIL_WHOLE,
};

struct sheet {
    const struct sheet_kind *kind;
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
    VEC(struct sheet_column) columns; // the most wanted first
    struct area body;                 // as last drawn

    bool asked;                    // the command is to run now
    bool stale;                    // it should run again,
    uint64_t due_ms;               // but not before this
    bool halted;                   // the user cancelled; only the user starts it again
    bool asks_to_pause, may_pause; // its command would pass --max-pause; the user has allowed that, once
    bool unarranged;               // the filter or the order has changed
    struct sheet_job *job;
    bool closed; // it goes when its job is done
};

// Takes over `words`.
struct sheet *sheet_create(const struct sheet_kind *kind, struct target *target, word_list *words);
void sheet_close(struct sheet *sheet);

// Sends the job that the sheet needs next, if any.
void sheet_update(struct sheet *sheet, bool frozen);
void sheet_refresh(struct sheet *sheet);
void sheet_set_filter(struct sheet *sheet, const char *text);
void sheet_sort(struct sheet *sheet, const struct column *order, bool reversed);
void sheet_move(struct sheet *sheet, long rows);

// A new string that asks about an ERROR_PAUSE.
char *pause_question(const struct error *err);

size_t sheet_rows(const struct sheet *sheet);
// Whether its rows are those of the filter and the order that the user last asked for.
bool sheet_is_settled(const struct sheet *sheet);
struct scene sheet_scene(const struct sheet *sheet);

// sheet_draw.c
void sheet_draw(struct sheet *sheet, struct area area);

// sheet_grid.c
void sheet_draw_grid(struct sheet *sheet, struct area area);
// Sorts by the column `step` places to the right; 0 inverts the order.
void sheet_sort_step(struct sheet *sheet, int step);
void sheet_sort_at(struct sheet *sheet, int screen_column);
