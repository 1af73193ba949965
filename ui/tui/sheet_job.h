// The core's share of a sheet's work.
#pragma once

#include "tui/jobs.h"
#include "tui/listing.h"

enum sheet_task {
    TASK_FETCH,    // run the command, and then
    TASK_ARRANGE,  // filter and sort, and then
    TASK_PREPARE,  // name the rows in view
    TASK_DESCRIBE, // the selected row
};

struct sheet_job {
    struct job job;
    enum sheet_task task;
    struct sheet *sheet; // for the screen alone
    const struct sheet_kind *kind;
    const word_list *words; // the sheet's, which never change
    struct query query;     // owns `matching`
    struct place place;
    bool thorough, any_pause;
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
