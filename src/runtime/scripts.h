// A runtime whose script lines can be read from inside the allocator.
#pragma once

#include "trace/script_plan.h"

#include "memory/module.h"
#include "runtime/objects.h"

// How to find an interpreter.
struct interpreter_probe {
    const char *symbol; // that only the interpreter's module defines
    // Whether the interpreter in `module` has been initialised. It only reads.
    bool (*has_started)(struct module *module);
};

// A thread, as an interpreter may know it.
struct script_thread {
    pid_t tid;               // in the process's own namespace
    uint64_t thread_pointer; // which is its pthread_t in glibc and musl
    uint64_t stack_pointer;
};

// Reads script frames from outside, for `threads`; also in a core. It only reads.
struct script_stacks {
    // Before any thread is stopped. NULL, and the reason, for a version or build that it does not know.
    void *(*open)(struct modules *modules, struct error *err);
    // While the thread is stopped, so it must be quick. Appends its frames, innermost first, with their text
    // in `text`; none for a thread that runs no script.
    void (*read)(void *reader, struct script_thread thread, frame_list *frames, struct notes *text);
    void (*close)(void *reader);
    const char *evaluator; // the native function that they are shown before; may be NULL
};

struct script_source {
    const struct interpreter_probe *probe;
    // Fills a zero-initialised plan. It only reads, and the interpreter may not have started yet. For a
    // version or build that it does not know it fails, saying which; sites then have native stacks.
    // ERROR_AGAIN says that the interpreter's library has gone.
    bool (*plan)(struct modules *modules, struct script_plan *plan, struct error *err);
    const struct script_stacks *stacks; // may be NULL
};

// The module that holds the interpreter, whatever its file is called, or NULL. Of several, the program comes
// first, and then a library whose interpreter has started.
struct module *scripts_interpreter(struct modules *modules, const struct interpreter_probe *probe);
// The address of one of its variables, or 0. A program that embeds it may hold the copy that is in use.
uint64_t scripts_variable(struct module *interpreter, const char *name);
// The word at `offset` in such a variable; 0 if there is none.
uint64_t scripts_read_variable(struct module *interpreter, const char *name, size_t offset);
