#include "allocators/find.h"

#include "allocators/glibc/glibc.h"
#include "allocators/jemalloc/jemalloc.h"
#include "allocators/mimalloc/mimalloc.h"
#include "allocators/musl/musl.h"
#include "allocators/operators.h"
#include "allocators/tcmalloc/tcmalloc.h"
#include "base/text.h"
#include "memory/load_order.h"

static bool purge_by_trim(const struct allocator *allocator, const struct callee *callee, const char **called,
                          struct error *err)
{
    struct call call = {.function = allocator_function(allocator, *called = "malloc_trim")};
    return allocator_call_purge(allocator, callee, &call, err);
}

// One that we do not know, but that has a heap of its own, as google/tcmalloc does.
static const struct allocator_type replacement_type = {
    .name = "other",
    .role = ROLE_REPLACEMENT,
    .signatures = (const struct signature[]){{"malloc_trim", ""}, {0}},
    .entry_points = (const struct entry_point[]){{"sdallocx", HANDLER_FREE, .hook = {0}}, {0}},
    .purge = purge_by_trim,
};

// It may only pass its calls on to libc.
static const struct allocator_type unknown_type = {
    .name = "other",
    .role = ROLE_UNKNOWN,
    .signatures = (const struct signature[]){{"malloc", ""}, {0}},
};

// The first that matches a module counts: a replacement may have the functions of libc's too.
static const struct allocator_type *const types[] = {
    &jemalloc_type, &tcmalloc_type, &mimalloc_type, &musl_type, &glibc_type, &replacement_type, &unknown_type,
};

static bool identify(struct module *module, struct allocator *allocator)
{
    for (const struct allocator_type *const *type = types; type < types + COUNT_OF(types); type++) {
        for (const struct signature *sign = (*type)->signatures; sign->symbol; sign++) {
            *allocator = (struct allocator){.type = *type, .module = module, .prefix = sign->prefix};
            if (!allocator_symbol(module, "", sign->symbol) ||
                (!*sign->prefix && !allocator_function(allocator, "malloc")))
                continue;
            if (*type == &unknown_type && operators_classify(allocator) == OPERATORS_LIKE_MALLOC)
                allocator->type = &replacement_type;
            return true;
        }
    }
    return false;
}

static int compare_allocators(const void *left, const void *right)
{
    const struct allocator *a = left, *b = right;
    return COMPARE(a->secondary, b->secondary) ?: COMPARE(a->type->role, b->type->role) ?: COMPARE(a->load_order, b->load_order);
}

static void mark_secondary(allocator_list *allocators)
{
    size_t libc_order = LOAD_ORDER_NONE;
    vec_each (allocator, allocators) {
        allocator->load_order = allocators->count > 1 ? module_load_order(allocator->module) : 0;
        if (allocator->type->role == ROLE_LIBC)
            libc_order = MIN(libc_order, allocator->load_order);
    }
    vec_each (allocator, allocators)
        allocator->secondary = allocator->load_order > libc_order;
}

void allocators_find(const struct modules *modules, allocator_list *allocators)
{
    vec_each (module, &modules->loaded) {
        struct allocator allocator;
        // The loader has a small malloc for its own start.
        if (!module_is_glibc_loader(*module) && identify(*module, &allocator))
            vec_push(allocators, allocator);
    }
    mark_secondary(allocators);
    vec_sort(allocators, compare_allocators);
}

static bool has_type(const allocator_list *allocators, const struct module *module,
                     const struct allocator_type *type)
{
    vec_each (allocator, allocators)
        if (allocator->module == module && allocator->type == type)
            return true;
    return false;
}

static bool is_unknown(const struct allocator *allocator)
{
    return allocator->type == &unknown_type || allocator->type == &replacement_type;
}

static void recognise(struct space *space, struct module *module, allocator_list *allocators)
{
    bool is_suspect = (module->executable && !module_symtab(module)->complete) ||
                      has_type(allocators, module, &unknown_type) ||
                      has_type(allocators, module, &replacement_type);
    for (const struct allocator_type *const *type = types; type < types + COUNT_OF(types); type++) {
        if (!(*type)->is_in || !(is_suspect || (*type)->hides_in_libraries) ||
            has_type(allocators, module, *type) || !(*type)->is_in(space, module))
            continue;
        struct allocator *place = NULL;
        vec_each (allocator, allocators)
            if (allocator->module == module && is_unknown(allocator))
                place = allocator;
        place = place ?: vec_push(allocators, (struct allocator){.module = module, .prefix = ""});
        place->type = *type;
    }
}

void allocators_find_stripped(struct modules *modules, allocator_list *allocators)
{
    scoped_space struct space space = {0};
    if (!space_open(&space, modules, (struct space_options){.without_usage = true}, ERROR_LOGGED))
        return;
    vec_each (module, &modules->loaded)
        recognise(&space, *module, allocators);
    mark_secondary(allocators);
    vec_sort(allocators, compare_allocators);
}

const struct allocator *allocators_malloc_provider(const allocator_list *allocators)
{
    const struct allocator *provider = NULL;
    vec_each (allocator, allocators)
        if (allocator_symbol(allocator->module, "", "malloc") &&
            (!provider || allocator->load_order < provider->load_order))
            provider = allocator;
    return provider;
}

struct allocator allocators_presume_glibc(const struct modules *modules)
{
    struct module *libc = NULL;
    vec_each (module, &modules->loaded) {
        const char *name = text_basename((*module)->path);
        if ((text_starts(name, "libc.so") || text_starts(name, "libc-2.")) &&
            (!libc || module_load_order(*module) < module_load_order(libc)))
            libc = *module;
    }
    return (struct allocator){
        .type = &glibc_type, .module = libc ?: modules_at(modules, modules->entry), .prefix = ""};
}
