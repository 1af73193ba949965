// --hook: a pool's own functions.
#pragma once

#include "allocators/entries.h"

struct pool_hook {
    char function[256]; // as the linker names it
    struct hook hook;
};

// "alloc:pool_get(pool,size)", "free:pool_put(_,ptr)" or "reset:pool_clear(pool)".
bool pool_hook_parse(const char *spec, struct pool_hook *hook, struct error *err);
// Adds every function of that name. Fails if there is none.
bool pool_hook_entries(const struct pool_hook *hook, const struct modules *modules, entry_list *entries,
                       struct error *err);
