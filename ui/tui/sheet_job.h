// The core's share of a sheet's work.
#pragma once

#include "tui/sheet.h"

enum sheet_task {
    TASK_FETCH,    // run the command, and then
    TASK_ARRANGE,  // filter and sort, and then
    TASK_PREPARE,  // name the rows in view
    TASK_DESCRIBE, // the selected row
};

struct sheet_job {
    struct job job;
    enum sheet_task task;
    struct sheet *sheet; // the core reads only its kind and words, which never change
    struct query query;  // owns `matching`
    struct place place;
    bool thorough;
    bool superseded; // the selection has moved on
    bool rearranges; // its query is a new one
    bool first;      // show the figures now, and name them afterwards

    // The sheet's own, or new ones that the task made.
    struct answer *answer;
    struct listing *listing;

    struct map ready;
    void *detail;
    struct error err; // with a message if it failed
};

void sheet_job_run(struct job *job);

void answer_destroy(struct answer *answer, const struct sheet_kind *kind);
void listing_destroy(struct listing *listing);
void sparks_deinit(struct map *sparks);
