// The kind of file behind one of a process's file descriptors.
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
// SOCK_STREAM, SOCK_DGRAM and so on; 0 where that is not known.
int descriptor_socket_type(const struct descriptor *descriptor);
// Whether a socket's SO_SNDTIMEO or SO_RCVTIMEO is known not to be set.
bool descriptor_waits_forever(const struct descriptor *descriptor, int timeout_option);
// Whether it is a Unix socket.
bool descriptor_is_local(const struct descriptor *descriptor);

struct low_water {
    uint64_t bytes; // that a read waits for, by SO_RCVLOWAT or a terminal's VMIN; 1 where that is not known
    bool timed;     // by VTIME, it also ends after a pause in the input
};

struct low_water descriptor_low_water(const struct descriptor *descriptor);
