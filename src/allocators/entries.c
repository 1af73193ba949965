#include "allocators/entries.h"

#include <string.h>

// Each name is tried as it stands and with the allocator's prefix.
static const struct entry_point standard[] = {
    {"malloc", HANDLER_MALLOC, {.size_arg = 1, .leaf_bytes = UINT32_MAX}},
    {"valloc pvalloc", HANDLER_MALLOC, {.size_arg = 1}},
    {"calloc", HANDLER_ALLOC, {.size_arg = 1, .count_arg = 2, .leaf_bytes = UINT32_MAX}},
    {"memalign aligned_alloc", HANDLER_ALLOC, {.size_arg = 2}},
    {"posix_memalign", HANDLER_OUTPUT, {.size_arg = 3}},
    {"realloc", HANDLER_REALLOC, {.size_arg = 2, .zero_frees = 1}},
    {"reallocarray", HANDLER_REALLOC, {.size_arg = 2, .count_arg = 3, .zero_frees = 1}},
    {"free", HANDLER_FREE, {.leaf_bytes = UINT32_MAX}},
    {"cfree free_sized free_aligned_sized", HANDLER_FREE, {0}},
    {0},
};

// libstdc++'s operators call malloc and free, and need no patch. These are an allocator's own.
static const struct entry_point operators[] = {
    {"_Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t", HANDLER_NEW, {.size_arg = 1}},
    {"_ZnwmSt11align_val_t _ZnamSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t "
     "_ZnamSt11align_val_tRKSt9nothrow_t",
     HANDLER_NEW,
     {.size_arg = 1, .align_arg = 2}},
    {"_ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t "
     "_ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t "
     "_ZdlPvSt11align_val_tRKSt9nothrow_t "
     "_ZdaPvSt11align_val_tRKSt9nothrow_t",
     HANDLER_FREE,
     {0}},
    {0},
};

void entries_add(entry_list *entries, struct entry entry)
{
    vec_each (known, entries)
        if (known->address == entry.address)
            return;
    vec_push(entries, entry);
}

struct entry entry_for(struct module *module, const struct symbol *symbol, enum handler handler,
                       struct hook hook)
{
    return (struct entry){.name = symbol->name,
                          .module = module,
                          .address = module->bias + symbol->address,
                          .size = symbol->size,
                          .handler = handler,
                          .hook = hook};
}

// In a program, the allocator's own mappings could not be told from the program's.
static bool has_leaves(const struct allocator *allocator)
{
    return allocator->type->has_leaves && allocator->type->has_leaves(allocator) &&
           !allocator->module->executable;
}

// In a program, operator new may be the program's own: to call malloc in its place would skip that. And with
// a prefixed allocator it keeps libc's malloc, so operator new may lead to either.
static bool owns_operators(const struct allocator *allocator)
{
    struct allocator plain = {.module = allocator->module, .prefix = ""};
    uint64_t operator_new = allocator_function(&plain, "_Znwm");
    if (!allocator->type->owns_operator)
        return false;
    return !allocator->module->executable ||
           (operator_new && allocator_function(&plain, "malloc") == allocator_function(allocator, "malloc") &&
            allocator->type->owns_operator(allocator, operator_new));
}

static void add_function(const struct allocator *allocator, const struct symbol *symbol,
                         const struct entry_point *point, entry_list *entries)
{
    struct entry entry = entry_for(allocator->module, symbol, point->handler, point->hook);
    if (!has_leaves(allocator))
        entry.hook.leaf_bytes = 0;
    if (point->handler == HANDLER_NEW)
        entry.substitute = allocator_function(allocator, point->hook.align_arg ? "memalign" : "malloc");
    if (point->handler != HANDLER_NEW || (entry.substitute && owns_operators(allocator)))
        entries_add(entries, entry);
}

static void add_table(const struct allocator *allocator, const char *prefix, const struct entry_point *table,
                      entry_list *entries)
{
    for (const struct entry_point *point = table; point && point->names; point++) {
        scoped_free char *names = xstrdup(point->names);
        for (char *rest = names, *name; (name = strsep(&rest, " "));) {
            const struct symbol *symbol = allocator_symbol(allocator->module, prefix, name);
            if (symbol)
                add_function(allocator, symbol, point, entries);
        }
    }
}

void allocator_entries(const struct allocator *allocator, entry_list *entries)
{
    add_table(allocator, "", standard, entries);
    add_table(allocator, allocator->prefix, standard, entries);
    add_table(allocator, allocator->prefix, allocator->type->entry_points, entries);
    if (owns_operators(allocator))
        add_table(allocator, "", operators, entries);
}
