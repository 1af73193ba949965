// A process's page faults, as the kernel's perf events report them. Nothing is put into the process, and it
// never waits for us: what we do not take in time is lost, and counted.
#pragma once

#include "unwind/unwinder.h"

// Whether the kernel lets us watch page faults at all; if not, `err` has the cause and the remedy. It is
// quick.
bool faults_available(struct error *err);

// As things stood when the fault began.
struct fault {
    uint64_t address;
    uint64_t page_bytes; // 0 if no page was there
    uint64_t frame;      // of that page; 0 if we may not know
    struct stack_sample stack;
};

struct fault_handler {
    void (*fault)(void *context, const struct fault *fault); // which holds only for the call
    void (*fork)(void *context);                             // the process has forked, or may have
    void *context;
};

struct faults;

// Watches every thread, and those to come, but no child. NULL on failure.
struct faults *faults_open(const struct process *process, struct error *err);
void faults_close(struct faults *faults);

// A descriptor that becomes readable when many samples are waiting.
int faults_fd(const struct faults *faults);
// Calls `handler` for each waiting sample. The order holds only among the faults of one CPU.
void faults_drain(struct faults *faults, const struct fault_handler *handler);
// How many faults never reached us.
uint64_t faults_lost(const struct faults *faults);
// Whether we also see the faults of system calls that write into the process's memory.
bool faults_see_kernel(const struct faults *faults);
bool faults_tell_frames(const struct faults *faults);
