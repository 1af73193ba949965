// What `--listen` takes.
#pragma once

#include "base/error.h"

enum address_kind {
    ADDRESS_DIRECTORY, // a Unix socket in it for each process
    ADDRESS_SOCKET,    // one Unix socket
    ADDRESS_TCP,
};

struct address {
    enum address_kind kind;
    char *name; // a path or a host; the caller frees it
    unsigned port;
};

// "DIR", "FILE.sock", "PORT", ":PORT", "HOST:PORT" or "[IPV6]:PORT". With no host it is loopback.
// Whatever has a slash is a path.
bool address_parse(const char *text, struct address *address, struct error *err);
