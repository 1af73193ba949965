// One look at a process's heap: while it runs, while it is stopped, or in a copy of it.
#pragma once

#include "heap/epoll.h"
#include "heap/heap.h"
#include "heap/still.h"

enum survey_mode {
    SURVEY_LIVE,     // the process runs on; it is stopped only if its heap keeps changing under the walk
    SURVEY_STOPPED,  // for the walk and the work
    SURVEY_SNAPSHOT, // it stops only to be cloned, which runs code in it
};

struct survey;
typedef bool survey_work(struct survey *survey, void *context, struct error *err);

struct survey_options {
    enum survey_mode mode;
    bool swap_in, ignore_seccomp;
    bool never_stop;     // fail instead
    bool offer_snapshot; // in the notice of a stop
    bool seeks_path;     // the work follows the pointers from the roots too, which lengthens the stop
    // After a good walk, while the memory is still. A failure that leaves `err` empty means that it was
    // cancelled. May be NULL.
    survey_work *work;
    void *context;
};

struct survey {
    struct heap heap;
    struct space live, copy;
    struct space *space;         // the one that was walked; afterwards, the live one
    still_threads threads;       // none in a live walk
    epoll_word_list epoll_words; // as they were when the threads were stopped
    uint64_t pause_ns;           // in all; 0 if no thread was stopped
};

// Fails if the program that was surveyed is no longer there: what was read from it may be zeros.
bool survey_check_alive(const struct modules *modules, struct error *err);

// Deinit whatever it returns. After a failure `live` may still be open.
bool survey_take(struct survey *survey, struct modules *modules, const struct survey_options *options,
                 struct error *err);
void survey_deinit(struct survey *survey);
#define scoped_survey SCOPED(survey_deinit)
