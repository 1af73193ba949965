#include "memory/load_order.h"

#include <link.h>

#define LINK_MAPS_MAX 65536

static uint64_t find_r_debug(const struct modules *modules)
{
    struct module *program = modules_at(modules, modules->entry);
    struct module *loader = modules_at(modules, modules->loader_base) ?: program; // as in `ld.so PROGRAM`
    return (program ? module_dynamic(program, DT_DEBUG) : 0)
               ?: loader ? module_export(loader, "_r_debug")
                         : 0;
}

size_t module_load_order(const struct module *module)
{
    const struct memory *memory = &module->owner->memory;
    struct r_debug debug;
    if (module->executable)
        return 0;
    if (!memory_read(memory, find_r_debug(module->owner), &debug, sizeof debug))
        return LOAD_ORDER_NONE;
    struct link_map map = {.l_next = debug.r_map};
    for (size_t order = 0;
         order < LINK_MAPS_MAX && memory_read(memory, (uint64_t)map.l_next, &map, sizeof map); order++)
        if ((uint64_t)map.l_ld == module->dynamic)
            return order;
    return LOAD_ORDER_NONE;
}
