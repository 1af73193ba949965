// Runtimes that have a heap of their own and no plugin. Verdicts must know that their figures include
// garbage, and reports must say what they leave out.
#pragma once

#include "memory/module.h"
#include "runtime/collector.h"

struct unseen_runtime {
    const char *name; // "node"
    enum collector_kind collector;
    const char *library, *symbol; // it is known by either: the start of a name, or what the program exports
    bool keeps_frame_pointers;    // in the code that it generates
    const char *invisible;        // a sentence
    const char *remedy;           // that names its own tool
};

// Node.js, .NET, PHP or a build that its plugin does not know, if the process runs one; else NULL. It only
// reads.
const struct unseen_runtime *unseen_runtime_find(const struct modules *modules);
