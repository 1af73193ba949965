#include "mono/runtime.h"

struct module *runtime_module(struct modules *modules)
{
    struct module *program = modules_at(modules, modules->entry);
    return program && module_lookup(program, "mono_gc_walk_heap") ? program
                                                                  : modules_named(modules, "libmonosgen-");
}

bool runs_mono(struct modules *modules)
{
    return runtime_module(modules) != NULL;
}
