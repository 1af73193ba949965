// Reaching a JDWP listener. No port is ever tried on a guess.
#pragma once

#include "jvm/hotspot/hotspot.h"

struct endpoint {
    char host[256], port[8];
};

// "5005", "HOST:5005" or "[::1]:5005". No host, or "*", is this machine.
bool endpoint_parse(const char *text, struct endpoint *endpoint, struct error *err);
// A connected, non-blocking socket, or -1.
int endpoint_connect(const struct endpoint *endpoint, struct error *err);

// The port that follows `key`, as in "dt_socket\:5005" or "localhost:5005,suspend=n"; else 0. `text` may be
// NULL.
unsigned listener_port_after(const char *text, const char *key);
// Whether the VM was started with JDWP.
bool listener_exists(const struct hotspot *vm);
// Asks the VM for its port, and connects to the process's own listening socket there, in its own network
// namespace. Gives the socket and sets `port`; or -1.
int listener_connect(const struct hotspot *vm, unsigned *port, struct error *err);
