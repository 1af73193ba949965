#include "mono/runtime.h"

struct module *runtime_module(struct modules *modules)
{
    struct module *program = modules_at(modules, modules->entry);
    if (program && module_lookup(program, "mono_gc_walk_heap"))
        return program;
    return modules_named(modules, "libmonosgen-") ?: modules_named(modules, "libmonoboehm-");
}

bool runs_mono(struct modules *modules)
{
    return runtime_module(modules) != NULL;
}
