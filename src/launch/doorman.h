// Hears of each new program that our descendants run, and holds it until we have attached.
#pragma once

#include "proc/process.h"

struct doorman {
    int listener;
    int stub; // open, so that no other run takes the file for unused
    char *stub_path;
};

// Writes the stub to a temporary file, and names it in our own LD_PRELOAD. Close whatever it returns.
bool doorman_open(struct doorman *doorman, struct error *err);
// Before anything has loaded the stub: has it greet us only from this process, or with 0 from every one.
bool doorman_admit(const struct doorman *doorman, pid_t only_pid, struct error *err);
// A program that waits, or -1. It goes on when the descriptor is closed.
int doorman_accept(const struct doorman *doorman, pid_t *pid);
// While a descendant lives the file stays, or its next program would complain of it. A later run
// removes it.
void doorman_close(struct doorman *doorman);
