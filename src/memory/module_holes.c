#include "memory/module_holes.h"

static bool is_in_hole(const struct module *module, const struct mapping *mapping)
{
    bool follows_segment = false, precedes_segment = false;
    vec_each (segment, &module->segments) {
        uint64_t start = module->bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type != PT_LOAD)
            continue;
        if (mapping->start < end && start < mapping->end)
            return false;
        follows_segment |= end <= mapping->start;
        precedes_segment |= mapping->end <= start;
    }
    return follows_segment && precedes_segment && mapping->inode != module->inode;
}

struct module *modules_owner_of(const struct modules *modules, const struct mapping *mapping)
{
    struct module *module = modules_at(modules, mapping->start);
    return module && !is_in_hole(module, mapping) ? module : NULL;
}

struct module *modules_owner_at(const struct modules *modules, const struct maps *maps, uint64_t address)
{
    struct module *module = modules_at(modules, address);
    const struct mapping *mapping = module ? maps_find(maps, address) : NULL;
    return mapping && is_in_hole(module, mapping) ? NULL : module;
}
