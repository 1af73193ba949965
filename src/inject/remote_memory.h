// Memory of our own in the target, made by a borrowed thread.
#pragma once

#include "inject/remote.h"
#include "memory/agent_mappings.h"

#include <fcntl.h>

// The names of our memfds start with this, so that what a killed inspector left can be told apart.

// The flags with which an inspector opens such a memfd. O_NONBLOCK has no effect on a memfd: it marks the
// descriptor, so that another inspector that inspects this one does not close it as a leftover.
#define REMOTE_OPEN_FLAGS (O_RDWR | O_NONBLOCK)

struct remote_file {
    int theirs, ours; // one memfd, as a descriptor in each process
};

// Makes a memfd called REMOTE_NAME + `suffix` and gives it a size. Close `theirs` with remote_file_close().
bool remote_file_create(struct remote *remote, const char *suffix, uint64_t size, struct remote_file *file,
                        struct error *err);
bool remote_file_close(struct remote *remote, struct remote_file *file, struct error *err);

// Maps `size` bytes of `file`, or anonymous memory if it is NULL.
struct remote_map {
    uint64_t address; // in: where, or 0; out: where it is
    uint64_t size, offset;
    int protection, flags;
    const struct remote_file *file;
    bool unlock; // the target locks its future mappings: neither lock nor fill this one
};
bool remote_map(struct remote *remote, struct remote_map *map, struct error *err);
bool remote_unmap(struct remote *remote, uint64_t address, uint64_t size, struct error *err);

// The calls that the functions above make, for a plan.
void remote_memory_plan(struct syscall_plan *plan);

// Closes the memfds that a killed inspector left open in the target.
bool remote_close_strays(struct remote *remote, struct error *err);
bool remote_has_strays(const struct process *process);
