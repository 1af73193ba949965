// How a heap is to be scanned.
#pragma once

#include "base/error.h"

enum heap_scan_mode {
    HEAP_SCAN_LIVE,     // the process runs on; if its heap changes under the walk, the figures are estimates
    HEAP_SCAN_STOPPED,  // for the walk and the work
    HEAP_SCAN_SNAPSHOT, // it stops only to be cloned, which runs code in it
};

struct heap_scan;
typedef bool heap_scan_work(struct heap_scan *scan, void *context, struct error *err);

struct heap_scan_options {
    enum heap_scan_mode mode;
    bool swap_in, ignore_seccomp;
    bool keep_blocks;    // in a live walk; the others always do
    bool partial;        // succeed even if the heap behind malloc() cannot be read
    bool never_stop;     // fail instead
    bool offer_snapshot; // in the notice of a stop
    bool may_mirror; // in place of a long stop, copy the memory while it runs (heap/precopy.h), which runs
                     // code in it
    bool seeks_path; // the work follows the pointers from the roots too, which lengthens the stop
    // After a good walk; unless that is live, while the memory cannot change. A failure that sets no error
    // means that it was cancelled. May be NULL.
    heap_scan_work *work;
    void *context;
};
