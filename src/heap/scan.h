// One scan of a process's heaps: while it runs, while it is stopped, in a copy of it, or in its core.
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
    thread_states threads;       // none in a walk of a running process
    epoll_word_list epoll_words; // as they were when the threads were stopped
    bool estimated;              // the heap changed under a live walk
    bool mirrored;               // its memory was copied while it ran, and the copy was walked
    uint64_t pause_ns;           // in all; 0 if no thread was stopped

    // Of a core.
    pid_t in_malloc;    // a thread that was inside the allocator; or 0
    bool lacks_memory;  // pointers may have been in what is missing, so no block may be called lost
    const char *unseen; // where else a block that seems lost may be held, as in "held by ..."; or NULL
};

// Fails if the program that was scanned is gone: what was read from it may be zeros.
bool heap_scan_check_alive(const struct modules *modules, struct error *err);

// `scan` is zero-initialised but for its `members`. Call heap_scan_deinit() even on failure, after which
// `live` may still be open.
bool heap_scan_run(struct heap_scan *scan, struct modules *modules, const struct heap_scan_options *options,
                   struct error *err);
void heap_scan_deinit(struct heap_scan *scan);
#define scoped_heap_scan SCOPED(heap_scan_deinit)
