// One look at a process's heap: while it runs, while it is stopped, or in a copy of it.
#pragma once

#include "heap/epoll.h"
#include "heap/heap.h"
#include "heap/still.h"
#include "heap/survey_options.h"

struct survey {
    struct heap heap;
    struct space live, copy;
    struct space *space;         // the one that was walked; afterwards, the live one
    still_threads threads;       // none in a live walk
    epoll_word_list epoll_words; // as they were when the threads were stopped
    bool estimated;              // the heap changed under a live walk
    uint64_t pause_ns;           // in all; 0 if no thread was stopped
};

// Fails if the program that was surveyed is no longer there: what was read from it may be zeros.
bool survey_check_alive(const struct modules *modules, struct error *err);

// Deinit whatever it returns. After a failure `live` may still be open.
bool survey_take(struct survey *survey, struct modules *modules, const struct survey_options *options,
                 struct error *err);
void survey_deinit(struct survey *survey);
#define scoped_survey SCOPED(survey_deinit)
