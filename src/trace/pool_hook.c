#include "trace/pool_hook.h"

#include "symbols/debug_info.h"

#include <string.h>

#define REGISTER_ARGUMENTS 6

static bool name_argument(struct hook *hook, const char *name, uint8_t number, struct error *err)
{
    uint8_t *field = !strcmp(name, "size")    ? &hook->size_arg
                     : !strcmp(name, "count") ? &hook->count_arg
                     : !strcmp(name, "ptr")   ? &hook->block_arg
                     : !strcmp(name, "pool")  ? &hook->pool_arg
                                              : NULL;
    if (number > REGISTER_ARGUMENTS)
        return error_usage(err, "a hooked function can have at most %d arguments", REGISTER_ARGUMENTS);
    if (field ? *field != 0 : strcmp(name, "_") != 0)
        return error_usage(err, "name each argument size, count, ptr or pool, once, or _") ||
               error_remedy(err, "not '%s'", name);
    if (field)
        *field = number;
    return true;
}

bool pool_hook_parse(const char *spec, struct pool_hook *hook, struct error *err)
{
    char role[8], arguments[128];
    int end = 0;
    *hook = (struct pool_hook){0};
    if (sscanf(spec, " %7[a-z] : %255[^( ] %127[^)])%n", role, hook->function, arguments, &end) != 3 ||
        !end || spec[end] || arguments[0] != '(')
        return error_usage(
            err, "'%s' is not like 'alloc:NAME(pool,size)', 'free:NAME(ptr)' or 'reset:NAME(pool)'", spec);
    hook->hook.call = !strcmp(role, "alloc")   ? CALL_POOL_ALLOC
                      : !strcmp(role, "free")  ? CALL_POOL_FREE
                      : !strcmp(role, "reset") ? CALL_POOL_RESET
                                               : CALL_NONE;
    if (hook->hook.call == CALL_NONE)
        return error_usage(err, "a function's role is alloc, free or reset, not '%s'", role);
    uint8_t number = 0;
    for (char *rest = NULL, *name = strtok_r(arguments + 1, ", ", &rest); name;
         name = strtok_r(NULL, ", ", &rest))
        if (!name_argument(&hook->hook, name, ++number, err))
            return false;
    if (hook->hook.call == CALL_POOL_ALLOC ? !hook->hook.size_arg
                                           : hook->hook.call == CALL_POOL_FREE && !hook->hook.block_arg)
        return error_usage(err, "say which argument of %s is %s", hook->function,
                           hook->hook.call == CALL_POOL_FREE ? "ptr" : "size");
    return true;
}

bool pool_hook_entries(const struct pool_hook *hook, const struct modules *modules, entry_list *entries,
                       struct error *err)
{
    bool found = false;
    vec_each (module, &modules->loaded) {
        const struct symbol *symbol = symtab_named(module_symtab(*module), hook->function)
                                          ?: symtab_named(debug_info_symtab(*module), hook->function);
        if (!symbol || !symbol->function)
            continue;
        entries_add(entries, (struct entry){.name = hook->function,
                                            .module = *module,
                                            .address = (*module)->bias + symbol->address,
                                            .size = symbol->size,
                                            .handler = HANDLER_SAVING,
                                            .hook = hook->hook});
        found = true;
    }
    return found ||
           error_set(err, "pid %d has no function %s for --hook", modules->process->pid, hook->function) ||
           error_remedy(err, "if it is stripped, install its debug symbols");
}
