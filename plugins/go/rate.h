// Switching the runtime's heap profile on in a program that has it off, and off again.
#pragma once

#include "proc/process.h"

// Go's default and one byte, by which any inspector knows a rate that another has set.
#define OUR_RATE (512 * 1024 + 1)

// A zero-initialised switch has changed nothing.
struct rate_switch {
    uint64_t address; // of MemProfileRate
    int memory_fd;
    // A child of ours that waits for the end of a stream, and then switches the profile off. So that happens
    // even if we are killed.
    pid_t guard;
    int guard_fd;
};

// Also takes over a rate that was left behind. Unless it is to `stay`, it lasts no longer than we do.
bool rate_switch_on(struct rate_switch *rate, const struct process *process, uint64_t address, bool stay,
                    struct error *err);
// Puts back 0, unless the program has chosen a rate of its own meanwhile.
void rate_switch_off(struct rate_switch *rate);
// Lets go. What was to `stay` does.
void rate_switch_deinit(struct rate_switch *rate);
