// Listening sockets, and the files of the Unix ones.
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct listener {
    int fd;     // it never blocks
    char *name; // a path, or "HOST:PORT" as it was bound
    bool tcp;
    ino_t inode; // of the file that we made
};

// Mode 0600. It replaces a socket on which nobody listens, and no other file.
struct listener *listener_create_unix(const char *path, struct error *err);
struct listener *listener_create_tcp(const char *host, unsigned port, struct error *err);
// Also removes the socket's file, unless another has replaced it.
void listener_destroy(struct listener *listener);

// Makes the directory if it is missing, checks that PID.sock can be made in it, and removes those that were
// left there for processes that have ended.
bool listener_prepare_directory(const char *directory, struct error *err);
