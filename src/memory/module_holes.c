#include "memory/module_holes.h"

static bool is_between_segments(const struct module *module, struct range range)
{
    bool follows_segment = false, precedes_segment = false;
    vec_each (segment, &module->segments) {
        uint64_t start = module->bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type != PT_LOAD)
            continue;
        if (range.start < end && start < range.end)
            return false;
        follows_segment |= end <= range.start;
        precedes_segment |= range.end <= start;
    }
    return follows_segment && precedes_segment;
}

bool module_has_hole_at(const struct module *module, uint64_t address)
{
    return is_between_segments(module, (struct range){address, address + 1});
}

static bool is_in_hole(const struct module *module, const struct mapping *mapping)
{
    return is_between_segments(module, (struct range){mapping->start, mapping->end}) &&
           mapping->inode != module->inode;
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
