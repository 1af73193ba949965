// Every process, as `ps -efww` would list it, from /proc alone.
#pragma once

#include "base/error.h"
#include "base/map.h"

#include <sys/types.h>

// Its text lasts until the visitor returns.
struct listed {
    pid_t pid;
    uint64_t start_ticks; // with the pid, which process this is
    const char *line;     // untrusted
    const char *command;  // the end of the line
    struct held_files *files;
};

// Zero-initialise before use.
struct lister {
    struct map users; // uid to name
    struct map held;  // pid to struct held_files
    char *command, *line;
};

// Leaves out ourselves, kernel threads and zombies. It raises our limit on open files.
bool lister_scan(struct lister *lister, void (*visit)(void *context, const struct listed *process),
                 void *context, struct error *err);
void lister_deinit(struct lister *lister);

// False if it has just ended.
bool listed_sizes(const struct listed *process, int64_t *rss_bytes, int64_t *vsz_bytes);
