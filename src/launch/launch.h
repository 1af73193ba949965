// Starting a command so that each of its programs is traced from its first allocation.
// We are its parent, never its tracer, and we adopt its orphans.
#pragma once

#include "inspection/inspection.h"
#include "launch/child_memory.h"
#include "launch/exec_gate.h"

#include <signal.h>

struct launch {
    struct inspection *inspection;
    struct exec_gate exec_gate;
    pid_t pid;
    int exec_errno; // why it could not be started, if that was the failure
    bool ended;
    int status; // then, its wait status
    bool childless;

    struct process_stat seen; // of the command, while it last ran a program that we knew
    unsigned silent_looks;    // at a program that has not connected to the gate
    uint64_t next_look_ms;
    struct child_memory child_memory;
};

// Whether there is a program of this name, on the PATH if it has no slash.
bool launch_finds(const char *name);
// The command gets `mask` as its signal mask. Call launch_deinit() even on failure.
bool launch_start(struct launch *launch, struct inspection *inspection, char *const *argv,
                  const sigset_t *mask, struct error *err);
// Call it after SIGCHLD, and now and then: it notes who has ended, and finds a program that did not connect.
void launch_update(struct launch *launch);
// Sends a signal to the command, or once that has ended to the children that it left us.
void launch_signal(const struct launch *launch, int signal);
// After inspection_leave(): takes the agent out of the processes that the command left behind.
void launch_clean_orphans(const struct launch *launch);
void launch_deinit(struct launch *launch);
