// A shared library that is built into our program, loaded into a target by its own dlopen.
//
// It goes through a memfd of the target's, so it works for another user and in another mount namespace,
// and leaves no file. It is never unloaded: the next inspector of the same build finds it and goes on with
// it, so it must be idle while nobody asks it anything. Its constructors and functions run on a borrowed
// thread with every signal blocked, which a thread that they start inherits. A constructor must set an
// exported `bool meminspect_loaded`, which tells that the loader has done its work.
#pragma once

#include "inject/call.h"
#include "inspection/target.h"

struct payload {
    const char *name;        // a short word: "mono"
    const char *start, *end; // from EMBED_FILE
    // The system calls that it makes beyond those of the loader and of starting a thread, for seccomp.
    const struct syscall *makes;
    size_t make_count;
};

// The library, if the target has it. It only reads.
struct module *payload_find(struct target *target, const struct payload *payload);
// The same, and loads it if need be. Find its exported symbols with module_lookup().
struct module *payload_load(struct target *target, const struct payload *payload, struct error *err);
// Loads it, and calls one of its exported functions at a safe point. Sets the call's `function`, `makes` and
// `ignore_seccomp` itself.
bool payload_call(struct target *target, const struct payload *payload, const char *function,
                  struct call *call, struct error *err);

// A sealed memfd of ours with the library, for a command that is to load it at its start from
// /proc/OUR_PID/fd/N; payload_find() knows it there. -1 and errno on failure.
int payload_share(const struct payload *payload);
