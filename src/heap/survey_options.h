// How a heap is to be surveyed.
#pragma once

#include "base/error.h"

enum survey_mode {
    SURVEY_LIVE,     // the process runs on; if its heap changes under the walk, the figures are estimates
    SURVEY_STOPPED,  // for the walk and the work
    SURVEY_SNAPSHOT, // it stops only to be cloned, which runs code in it
};

struct survey;
typedef bool survey_work(struct survey *survey, void *context, struct error *err);

struct survey_options {
    enum survey_mode mode;
    bool swap_in, ignore_seccomp;
    bool keep_blocks;    // in a live walk; the others always do
    bool never_stop;     // fail instead
    bool offer_snapshot; // in the notice of a stop
    bool seeks_path;     // the work follows the pointers from the roots too, which lengthens the stop
    // After a good walk, while the memory is still. A failure that leaves `err` empty means that it was
    // cancelled. May be NULL.
    survey_work *work;
    void *context;
};
