// From a path to its answer. Each route REGISTERs itself, and doc/http.md lists them. A process's other paths
// are commands.
#pragma once

#include "http/exchange.h"

enum route_scope {
    AT_ROOT = 1 << 0,    // /PATH
    AT_PROCESS = 1 << 1, // /PID/PATH
};

struct route {
    const char *path;
    unsigned scope;
    bool open; // more may follow, after a slash: that is `rest`
    bool post;
    void (*answer)(struct exchange *exchange, const char *rest);
};

REGISTRY(routes, struct route);

// Leaves an answer in the exchange, whatever was asked.
void router_answer(struct exchange *exchange);
