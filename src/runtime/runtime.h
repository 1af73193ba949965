// A language runtime, behind one descriptor. The core names none.
#pragma once

#include "base/registry.h"
#include "memory/module.h"

struct plugin {
    const char *name; // "jvm"
    // Whether the process runs this runtime. It must be quick, and only read.
    bool (*detect)(struct modules *modules);
    const struct object_source *objects; // its heap (runtime/objects.h), or NULL
    const struct script_source *scripts; // its script lines, or NULL
    // Called for every plugin, in our own process, just before `run` starts a command: it may set
    // environment variables for it. May be NULL.
    void (*prepare_run)(char *const *argv);
};

REGISTRY(plugins, struct plugin);

// The first plugin that knows the process, or NULL.
const struct plugin *plugin_detect(struct modules *modules);
