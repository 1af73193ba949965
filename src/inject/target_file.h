// Files and sockets that a VM is to see. We make them as the VM's own user: it trusts no other, and a link
// that it has planted can then lead us nowhere that it could not go itself.
#pragma once

#include "proc/process.h"

// A name in one of the process's directories, which is removed again at the end of the scope.
struct scratch {
    const struct process *process;
    int dir;
    char name[64];
    bool made;
};

// `directory` is absolute, as the process sees it.
bool scratch_init(struct scratch *scratch, const struct process *process, const char *directory,
                  struct error *err);
void scratch_deinit(struct scratch *scratch);
#define scoped_scratch SCOPED(scratch_deinit)

// These act on `scratch->name`.
bool scratch_write(struct scratch *scratch, const void *bytes, size_t size, struct error *err);
// A listening socket, or -1.
int scratch_listen(struct scratch *scratch, struct error *err);
// A socket connected to the process itself, or -1: ERROR_AGAIN if nothing listens there.
int scratch_connect(const struct scratch *scratch, struct error *err);

// Whether the other end of a Unix socket is the process.
bool socket_peer_is(int socket, const struct process *process);
