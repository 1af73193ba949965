// A process's size, without what we have put into it.
#pragma once

#include "trace/trace.h"

struct residency {
    int64_t rss_bytes, vsz_bytes;
    int64_t file_bytes, shmem_bytes; // of the RSS
    int64_t swap_bytes;
    int64_t data_bytes;    // private, writable addresses, with the agent's few
    int64_t stack_bytes;   // the addresses of the main thread's stack
    int64_t library_bytes; // of code
    int64_t region_bytes;  // the agent's region, as last counted...
    uint64_t shared_bytes; // ...and the RssShmem of that moment
};

// Updates `residency`. The agent's pages can be left out only if the process is `readable`. `trace` may be
// NULL.
bool residency_read(struct residency *residency, const struct process *process, bool readable,
                    const struct trace *trace);
