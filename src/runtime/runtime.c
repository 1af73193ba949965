#include "runtime/runtime.h"

#include "allocators/find.h"

void runtimes_detect(struct modules *modules, runtime_list *found)
{
    registry_each (runtime, runtimes)
        if ((*runtime)->detect(modules))
            vec_push(found, *runtime);
}

static bool is_private(struct module *module)
{
    registry_each (runtime, runtimes)
        if ((*runtime)->private_allocator && module_lookup(module, (*runtime)->private_allocator))
            return !allocator_symbol(module, "", "malloc");
    return false;
}

void runtimes_find_allocators(const struct modules *modules, allocator_list *allocators)
{
    scoped_vec allocator_list all = {0};
    allocators_find(modules, &all);
    vec_each (allocator, &all)
        if (!is_private(allocator->module))
            vec_push(allocators, *allocator);
}

struct callee runtimes_callee(struct modules *modules, bool ignore_seccomp)
{
    struct callee callee = {.modules = modules, .ignore_seccomp = ignore_seccomp};
    modules_refresh(modules, ERROR_LOGGED);
    registry_each (runtime, runtimes)
        if ((*runtime)->call_gate && (*runtime)->detect(modules))
            callee.gate = (*runtime)->call_gate;
    return callee;
}
