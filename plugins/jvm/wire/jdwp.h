// A connection to a VM's JDWP listener, or to our agent. It never suspends a thread or pins an object.
// After a failure every call does nothing, so a long exchange needs one check: jdwp_end().
#pragma once

#include "jvm/wire/protocol.h"
#include "jvm/wire/transfer.h"

struct jdwp {
    int fd;
    char peer[160];
    bool is_agent;
    bool broken;     // permanently
    bool background; // see `struct timeout`
    uint32_t serial;
    bool awaited; // the reply to `serial` is still to come, and nothing is sent until it has
    struct packet incoming, reply;
    uint16_t status; // of `reply`
    bool failed;
    struct error error;
};

// Takes over a connected, non-blocking socket.
void jdwp_init(struct jdwp *jdwp, int fd, const char *peer, bool is_agent);
// For a listener, not for our agent.
bool jdwp_handshake(struct jdwp *jdwp, struct error *err);
// Whether the connection has ended, without waiting.
bool jdwp_is_closed(const struct jdwp *jdwp);
// The VM forgets every id.
void jdwp_deinit(struct jdwp *jdwp);

// The reply, which holds until the next call. If there is none, as for an object that has been collected,
// `status` says why, and the packet reads as zeros.
struct packet *jdwp_call(struct jdwp *jdwp, enum jdwp_command command, const struct packet *request);
// For a request that is one id.
struct packet *jdwp_ask(struct jdwp *jdwp, enum jdwp_command command, uint64_t id);
// For a command of our agent's that has no reply. It is sent even after a failure or a cancel.
void jdwp_tell(struct jdwp *jdwp, enum jdwp_command command);
// Marks the last reply as malformed, and closes the connection.
void jdwp_reject(struct jdwp *jdwp);
// Whether all went well since the last jdwp_end().
bool jdwp_ok(struct jdwp *jdwp);
bool jdwp_end(struct jdwp *jdwp, struct error *err);
