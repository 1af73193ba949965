// The bridge between the two threads. The inspection stays on the thread that made it, the core; the screen
// has a thread of its own, and sends the core jobs.
#pragma once

#include "inspection/inspection.h"

// The first member of whatever holds a job's input and output.
struct job {
    void (*run)(struct job *job);  // core
    void (*done)(struct job *job); // screen; always called, also for a job that never ran
    struct target *target;         // the job is skipped if this target has gone; may be NULL
    const char *what;              // for the progress line, until `run` says more
    bool ran, cancelled;
    uint64_t sent_ms, took_ms;
};

// Takes the terminal, runs `screen` on a new thread, and serves its jobs and the inspection, which may be
// NULL, until it returns. `forget` is called on that thread before a target is destroyed.
bool jobs_run(struct inspection *inspection, void (*screen)(void), void (*forget)(struct target *target),
              struct error *err);

// The rest is for the screen's thread.

void jobs_send(struct job *job);
// Cancels this job, or with NULL whichever is running. False if there was nothing new to cancel.
bool jobs_cancel(struct job *job);

struct jobs_news {
    bool ticked;  // there are new snapshots
    bool ending;  // a signal or a command has ended the inspection, or the terminal has gone
    char *notice; // a new string, or NULL
};

// Waits for a key, news or the time, and finishes the jobs that have run.
struct jobs_news jobs_wait(int timeout_ms);

struct jobs_progress {
    char what[96];
    uint64_t done, total;
    uint64_t waited_ms; // by the oldest job; 0 if there is none
};

struct jobs_progress jobs_progress(void);
