#include "allocators/entries.h"

#include "allocators/operators.h"
#include "base/text.h"

#include <string.h>

// Each name is tried as it stands and with the allocator's prefix.
static const struct entry_point standard[] = {
    {"malloc", HANDLER_MALLOC, .hook = {.size_arg = 1, .leaf_bytes = UINT32_MAX}},
    {"valloc pvalloc", HANDLER_MALLOC, .hook = {.size_arg = 1}},
    {"calloc", HANDLER_ALLOC, .hook = {.size_arg = 1, .count_arg = 2, .leaf_bytes = UINT32_MAX}},
    {"memalign aligned_alloc", HANDLER_ALLOC, .hook = {.size_arg = 2}},
    {"posix_memalign", HANDLER_OUTPUT, .hook = {.size_arg = 3}},
    {"realloc", HANDLER_REALLOC, .hook = {.size_arg = 2, .zero_frees = 1}},
    {"reallocarray", HANDLER_REALLOC, .hook = {.size_arg = 2, .count_arg = 3, .zero_frees = 1}},
    {"free", HANDLER_FREE, .hook = {.leaf_bytes = UINT32_MAX}},
    {"cfree free_sized free_aligned_sized", HANDLER_FREE, .hook = {0}},
    {0},
};

// libstdc++'s operators call malloc and free, and need no patch. These are for an allocator's own.
static const struct entry_point news_like_malloc[] = {
    {"_Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t", HANDLER_NEW, .hook = {.size_arg = 1},
     .substitute = "malloc"},
    {"_ZnwmSt11align_val_t _ZnamSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t "
     "_ZnamSt11align_val_tRKSt9nothrow_t",
     HANDLER_NEW, .hook = {.size_arg = 1, .align_arg = 2}, .substitute = "memalign"},
    {0},
};

// The nothrow forms come first, so that the others can go straight to their trampolines.
static const struct entry_point distinct_news[] = {
    {"_ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_tRKSt9nothrow_t "
     "_ZnamSt11align_val_tRKSt9nothrow_t",
     HANDLER_MALLOC, .hook = {.size_arg = 1}},
    {"_Znwm", HANDLER_NEW, .hook = {.size_arg = 1}, .substitute = "_ZnwmRKSt9nothrow_t"},
    {"_Znam", HANDLER_NEW, .hook = {.size_arg = 1}, .substitute = "_ZnamRKSt9nothrow_t"},
    {"_ZnwmSt11align_val_t", HANDLER_NEW, .hook = {.size_arg = 1},
     .substitute = "_ZnwmSt11align_val_tRKSt9nothrow_t"},
    {"_ZnamSt11align_val_t", HANDLER_NEW, .hook = {.size_arg = 1},
     .substitute = "_ZnamSt11align_val_tRKSt9nothrow_t"},
    {0},
};

#define DELETES                                                                                      \
    "_ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t " \
    "_ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t "                           \
    "_ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t"

static const struct entry_point own_deletes[] = {{DELETES, HANDLER_FREE, .hook = {0}}, {0}};
static const struct entry_point unknown_deletes[] = {{DELETES, HANDLER_FREE, .hook = {.passes_on = 1}}, {0}};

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

// Never for an allocator that is linked into the program: its mmap calls could not be told from the
// program's.
static bool has_leaves(const struct allocator *allocator)
{
    return allocator->type->has_leaves && allocator->type->has_leaves(allocator) &&
           !allocator->module->executable;
}

static uint64_t find_substitute(const struct allocator *allocator, const char *name)
{
    return text_starts(name, "_Z") ? module_lookup(allocator->module, name)
                                   : allocator_function(allocator, name);
}

static void add_function(const struct allocator *allocator, const struct symbol *symbol,
                         const struct entry_point *point, entry_list *entries)
{
    struct entry entry = entry_for(allocator->module, symbol, point->handler, point->hook);
    if (!has_leaves(allocator))
        entry.hook.leaf_bytes = 0;
    if (point->substitute)
        entry.substitute = find_substitute(allocator, point->substitute);
    // A function that is shorter than a patch can only jump to another, or do nothing.
    entry.optional = symbol->size && symbol->size < PATCH_BYTES;
    bool may_throw = point->handler == HANDLER_NEW || point->handler == HANDLER_NEW_REALLOC;
    // No exception can pass a frame of the agent's, so the agent cannot wait for the result of such a call.
    if (may_throw && !entry.substitute) {
        if (operators_call(allocator, symbol, "malloc"))
            return;
        entry.handler = HANDLER_SAVING;
        entry.hook = (struct hook){.call = CALL_UNCOUNTED};
    }
    if (!point->hook.passes_on || !operators_call(allocator, symbol, "free"))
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
    enum operator_kind operators = operators_classify(allocator);
    if (operators == OPERATORS_CALL_MALLOC) {
        add_table(allocator, "", unknown_deletes, entries);
    } else if (operators != OPERATORS_FOREIGN) {
        add_table(allocator, "", operators == OPERATORS_DISTINCT ? distinct_news : news_like_malloc, entries);
        add_table(allocator, "", own_deletes, entries);
    }
}
