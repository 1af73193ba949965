#include "runtime/runtime.h"

#include "allocators/find.h"

#include <string.h>

const struct runtime *runtime_named(const char *name)
{
    registry_each (runtime, runtimes)
        if (strcmp((*runtime)->name, name) == 0)
            return *runtime;
    return NULL;
}

enum usage runtime_usage(const struct runtime *runtime, struct modules *modules)
{
    if (!runtime->scripts)
        return runtime->detect(modules) ? USAGE_STARTED : USAGE_ABSENT;
    struct module *module = scripts_interpreter(modules, runtime->scripts->probe);
    return !module                                        ? USAGE_ABSENT
           : module->executable                           ? USAGE_PROGRAM
           : runtime->scripts->probe->has_started(module) ? USAGE_STARTED
                                                          : USAGE_LOADED;
}

void runtimes_detect(struct modules *modules, runtime_list *found)
{
    scoped_vec VEC(enum usage) usages = {0};
    registry_each (runtime, runtimes)
        vec_push(&usages, runtime_usage(*runtime, modules));
    for (enum usage usage = USAGE_PROGRAM; usage > USAGE_ABSENT; usage--) {
        const enum usage *its = usages.items;
        registry_each (runtime, runtimes)
            if (*its++ == usage)
                vec_push(found, *runtime);
    }
}

const struct runtime *runtime_without_malloc(const struct modules *modules)
{
    registry_each (runtime, runtimes)
        if ((*runtime)->lacks_malloc && (*runtime)->lacks_malloc(modules))
            return *runtime;
    return NULL;
}

static bool is_private(struct module *module)
{
    registry_each (runtime, runtimes)
        if ((*runtime)->private_allocator && module_lookup(module, (*runtime)->private_allocator))
            return !allocator_symbol(module, "", "malloc");
    return false;
}

static void append_public(allocator_list *allocators, const allocator_list *all)
{
    vec_each (allocator, all)
        if (!is_private(allocator->module))
            vec_push(allocators, *allocator);
}

void runtimes_find_allocators(const struct modules *modules, allocator_list *allocators)
{
    scoped_vec allocator_list all = {0};
    allocators_find(modules, &all);
    append_public(allocators, &all);
}

void runtimes_find_heaps(struct modules *modules, allocator_list *allocators)
{
    scoped_vec allocator_list all = {0};
    allocators_find(modules, &all);
    allocators_find_stripped(modules, &all);
    append_public(allocators, &all);
}

struct callee runtimes_callee(struct modules *modules, bool ignore_seccomp)
{
    struct callee callee = {.modules = modules, .ignore_seccomp = ignore_seccomp};
    modules_refresh(modules, ERROR_LOGGED);
    registry_each (runtime, runtimes)
        if ((*runtime)->call_gate && runtime_usage(*runtime, modules) != USAGE_ABSENT)
            callee.gate = (*runtime)->call_gate;
    return callee;
}
