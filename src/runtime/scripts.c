#include "runtime/scripts.h"

#include "base/text.h"

struct module *scripts_interpreter(struct modules *modules, const char *library, const char *symbol)
{
    vec_each (module, &modules->loaded)
        if (((*module)->executable || text_starts(text_basename((*module)->path), library)) &&
            module_lookup(*module, symbol))
            return *module;
    return NULL;
}

uint64_t scripts_variable(struct module *interpreter, const char *name)
{
    struct module *program = modules_at(interpreter->owner, interpreter->owner->entry);
    return (program ? module_lookup(program, name) : 0) ?: module_lookup(interpreter, name);
}
