#include "runtime/scripts.h"

struct module *scripts_interpreter(struct modules *modules, const struct interpreter_probe *probe)
{
    struct module *program = modules_at(modules, modules->entry), *idle = NULL;
    if (program && module_lookup(program, probe->symbol))
        return program;
    vec_each (module, &modules->loaded) {
        if (*module == program || !module_export(*module, probe->symbol))
            continue;
        if (probe->has_started(*module))
            return *module;
        idle = idle ?: *module;
    }
    return idle;
}

uint64_t scripts_variable(struct module *interpreter, const char *name)
{
    struct module *program = modules_at(interpreter->owner, interpreter->owner->entry);
    return (program ? module_lookup(program, name) : 0) ?: module_lookup(interpreter, name);
}

uint64_t scripts_read_variable(struct module *interpreter, const char *name, size_t offset)
{
    uint64_t address = scripts_variable(interpreter, name), value = 0;
    return address && memory_read(&interpreter->owner->memory, address + offset, &value, sizeof value) ? value
                                                                                                       : 0;
}
