// HotSpot's attach socket, which jcmd uses.
#pragma once

#include "jvm/hotspot/hotspot.h"

struct attach_request {
    const char *command;
    const char *arguments[3]; // NULL for none
    uint64_t limit_ms;
};

// Has the VM open its socket if need be, and gives the answer as a new string; or NULL. ERROR_AGAIN if the VM
// is not ready for it. The caller has checked that we may change the process.
char *attach_ask(const struct hotspot *vm, const struct attach_request *request, struct error *err);
// The result in the text of an answer to `command`, as a new string; or NULL.
char *attach_parse(const char *text, const char *command, struct error *err);
// Fails, saying why, if the VM's flags forbid it.
bool attach_allowed(const struct hotspot *vm, struct error *err);
// Both fail with ERROR_AGAIN while the VM starts; attach_ready() also while the VM is stopped.
bool attach_started(const struct hotspot *vm, struct error *err);
bool attach_ready(const struct hotspot *vm, struct error *err);
