// Optimised builds inline the object allocator wherever its table still points to it, so patching its
// entry would miss most calls. The table is the one place that every call consults.
#include "allocators/allocator.h"
#include "python/python.h"

// A table is read at the very start of its function; later loads belong to an inlined allocator.
#define FIRST_LOADS 3

static bool is_code(const struct module *module, uint64_t address)
{
    vec_each (segment, &module->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            address - module->bias - segment->p_vaddr < segment->p_memsz)
            return true;
    return false;
}

// The table that a `free` function goes through, if it is as the interpreter set it up; else 0.
static uint64_t table_behind(struct module *module, const char *function, struct allocator_table *table)
{
    const struct memory *memory = &module->owner->memory;
    struct load loads[LOADS_MAX];
    size_t count = loads_list(memory, module_lookup(module, function), loads);
    for (size_t i = 0; i < MIN(count, FIRST_LOADS); i++) {
        uint64_t address = loads[i].address - offsetof(struct allocator_table, free);
        if (memory_read(memory, address, table, sizeof *table) && !table->context &&
            is_code(module, table->malloc) && is_code(module, table->calloc) &&
            is_code(module, table->realloc) && is_code(module, table->free))
            return address;
    }
    return 0;
}

bool python_allocator_tables(const struct python *python, uint64_t tables[2])
{
    struct allocator_table raw, objects, buffers;
    uint64_t objects_at = table_behind(python->module, "PyObject_Free", &objects);
    uint64_t buffers_at = table_behind(python->module, "PyMem_Free", &buffers);
    if (!objects_at || !buffers_at || objects_at == buffers_at ||
        !table_behind(python->module, "PyMem_RawFree", &raw))
        return false;
    if (objects.free != raw.free) {
        tables[0] = objects_at;
        tables[1] = buffers_at;
    }
    return true;
}
