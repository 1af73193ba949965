// What stands behind one of a process's file descriptors.
#pragma once

#include "proc/process.h"

enum descriptor_kind {
    DESCRIPTOR_OTHER,
    DESCRIPTOR_REGULAR,
    DESCRIPTOR_PIPE,
    DESCRIPTOR_SOCKET,
    DESCRIPTOR_TERMINAL,
    DESCRIPTOR_GENERATOR, // /dev/zero, /dev/urandom and their like, which never run dry
};

struct descriptor {
    const struct process *process;
    pid_t tid;
    int number;
    enum descriptor_kind kind;
    bool nonblocking;
};

bool descriptor_read(struct descriptor *descriptor, const struct process *process, pid_t tid, int number);
// For a socket: whether it is known to carry a stream of bytes.
bool descriptor_is_stream(const struct descriptor *descriptor);
// Whether it is a Unix socket.
bool descriptor_is_local(const struct descriptor *descriptor);
// How many bytes a read waits for, by SO_RCVLOWAT or a terminal's VMIN; 1 where that is not known.
uint64_t descriptor_low_water(const struct descriptor *descriptor);
