// One scan of a process's heaps: while it runs, while it is stopped, or in a copy of it.
#pragma once

#include "heap/epoll.h"
#include "heap/heap_set.h"
#include "heap/scan_options.h"
#include "heap/stopped_threads.h"

struct heap_scan {
    heap_set members; // one for each allocator
    struct heap heap; // all of them, merged
    struct space live, copy;
    struct space *space;         // the one that was walked; afterwards, the live one
    thread_states threads;       // none in a live walk
    epoll_word_list epoll_words; // as they were when the threads were stopped
    bool estimated;              // the heap changed under a live walk
    uint64_t pause_ns;           // in all; 0 if no thread was stopped
};

// Fails if the program that was scanned is gone: what was read from it may be zeros.
bool heap_scan_check_alive(const struct modules *modules, struct error *err);

// `scan` is zero-initialised but for its `members`. Call heap_scan_deinit() even on failure, after which
// `live` may still be open.
bool heap_scan_run(struct heap_scan *scan, struct modules *modules, const struct heap_scan_options *options,
                   struct error *err);
void heap_scan_deinit(struct heap_scan *scan);
#define scoped_heap_scan SCOPED(heap_scan_deinit)
