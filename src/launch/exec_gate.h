// Hears of each new program that our descendants run, and holds it until we have attached.
#pragma once

#include "proc/process.h"

struct exec_gate {
    int listener;
    int stub; // open, so that no other run takes the file for unused
    char *stub_path;
};

// Writes the stub to a temporary file, and names it in our own LD_PRELOAD. Call exec_gate_close() even on
// failure.
bool exec_gate_open(struct exec_gate *gate, struct error *err);
// Before anything has loaded the stub: makes it connect only from this process, or with 0 from every one.
bool exec_gate_admit(const struct exec_gate *gate, pid_t only_pid, struct error *err);
// A program that waits, or -1. It goes on when the descriptor is closed.
int exec_gate_accept(const struct exec_gate *gate, pid_t *pid);
// While a descendant lives the file stays, or its next program would complain of it. A later run
// removes it.
void exec_gate_close(struct exec_gate *gate);
