#include "runtime/unseen_runtimes.h"

#include "runtime/runtime.h"

static const struct unseen_runtime unseen_runtimes[] = {
    {.name = "node",
     .collector = COLLECTOR_OF_V8,
     .keeps_frame_pointers = true,
     .library = "libnode.",
     .symbol = "node_module_register",
     .invisible = "Node.js keeps JavaScript objects in V8's heap, which meminspect cannot read",
     .remedy = "for those, start it with `node --heap-prof` or `--heapsnapshot-signal=SIGUSR2`"},
    {.name = "dotnet",
     .collector = COLLECTOR_UNSEEN,
     .keeps_frame_pointers = true,
     .library = "libcoreclr.",
     .symbol = "DotNetRuntimeInfo",
     .invisible = ".NET keeps managed objects in its own heap, which meminspect cannot read",
     .remedy = "for those, use `dotnet-gcdump collect` or `dotnet-counters`"},
    {.name = "php",
     .collector = COLLECTOR_UNSEEN,
     .library = "libphp",
     .symbol = "zend_gc_collect_cycles",
     .invisible = "PHP keeps its values in Zend's heap, which meminspect cannot read",
     .remedy = "for those, use memory_get_usage() or the memprof extension"},
};

const struct unseen_runtime *unseen_runtime_find(const struct modules *modules)
{
    struct module *program = modules_at(modules, modules->entry);
    for (const struct unseen_runtime *runtime = unseen_runtimes;
         runtime < unseen_runtimes + COUNT_OF(unseen_runtimes); runtime++)
        if (modules_named(modules, runtime->library) || (program && module_export(program, runtime->symbol)))
            return runtime;
    const struct unseen_runtime *build;
    registry_each (runtime, runtimes)
        if ((*runtime)->unseen && (build = (*runtime)->unseen(modules)))
            return build;
    return NULL;
}
