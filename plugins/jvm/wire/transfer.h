// Talking to a VM over a non-blocking socket, never for longer than a time limit or than the user wants.
#pragma once

#include "base/error.h"
#include "jvm/wire/packet.h"

#include <sys/types.h>

#define ANSWER_MS 10000
#define WALK_MS 120000 // for a request that crosses the heap

struct timeout {
    const char *peer; // in messages: "the JVM"
    uint64_t began_ms, limit_ms;
    bool background; // a periodic poll, not a user's command: it shows no progress, and is not cancelled
};

struct timeout timeout_start(const char *peer, uint64_t limit_ms);
// Waits a little for poll's `events` on `fd`, which may be -1, and sets `ready`. Fails with ERROR_AGAIN once
// the time is up or the user has cancelled.
bool timeout_step(const struct timeout *timeout, int fd, short events, bool *ready, struct error *err);
// Repeats timeout_step() until `fd` is ready.
bool timeout_wait(const struct timeout *timeout, int fd, short events, struct error *err);

bool transfer_send(int fd, const struct packet *packet, const struct timeout *timeout, struct error *err);
// Appends until the packet has `size` bytes. The end of the stream is an error, unless `ended` is given,
// which is then set.
bool transfer_receive(int fd, struct packet *packet, size_t size, bool *ended, const struct timeout *timeout,
                      struct error *err);
