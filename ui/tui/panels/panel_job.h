// The part of a panel's work that runs on the core thread (see jobs.h).
#pragma once

#include "tui/jobs.h"
#include "tui/panels/listing.h"

enum panel_task {
    TASK_FETCH,    // run the command, and then
    TASK_ARRANGE,  // filter and sort, and then
    TASK_PREPARE,  // symbolize the stacks of the rows in view
    TASK_DESCRIBE, // the selected row
};

struct panel_job {
    struct job job;
    enum panel_task task;
    struct panel *panel; // for the screen alone
    const struct panel_kind *kind;
    const word_list *words; // the panel's, which never change
    struct query query;     // owns `matching`
    struct place place;
    bool thorough, any_pause;
    bool superseded; // the selection has moved on
    bool rearranges; // its query is a new one
    bool first;      // show the figures now, and symbolize their stacks afterwards

    // The panel's own, or new ones that the task made.
    struct answer *answer;
    struct listing *listing;

    struct map ready;
    void *detail;
    struct error err; // with a message if it failed
};

void panel_job_run(struct job *job);
