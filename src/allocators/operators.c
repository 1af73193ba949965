#include "allocators/operators.h"

#include "arch/footprint.h"

#include <string.h>

#define FUNCTION_BYTES_MAX (64 * KIB)
#define scoped_footprint SCOPED(footprint_deinit)

static bool read_footprint(const struct module *module, const struct symbol *symbol,
                           struct footprint *footprint)
{
    if (!symbol || symbol->size > FUNCTION_BYTES_MAX)
        return false;
    scoped_free uint8_t *bytes = xmalloc(symbol->size + 1);
    struct function_code code = {
        .address = module->bias + symbol->address, .bytes = bytes, .size = symbol->size};
    code.available = memory_read_some(&module->owner->memory, code.address, bytes, code.size);
    return footprint_read(footprint, &code);
}

static bool contains(const footprint_values *values, uint64_t wanted)
{
    vec_each (value, values)
        if (*value == wanted)
            return true;
    return false;
}

static bool is_subset(const footprint_values *part, const footprint_values *whole)
{
    vec_each (value, part)
        if (!contains(whole, *value))
            return false;
    return true;
}

static bool leads_to(const struct footprint *footprint, uint64_t function)
{
    return function && (contains(&footprint->calls, function) || contains(&footprint->jumps, function));
}

// Jumps are left out: malloc and operator new share their fast path, and each jumps to its own slow one.
static bool does_no_more(const struct footprint *part, const struct footprint *whole)
{
    return is_subset(&part->variables, &whole->variables) && is_subset(&part->constants, &whole->constants) &&
           is_subset(&part->calls, &whole->calls);
}

static const struct symbol *own_symbol(const struct allocator *allocator, const char *name)
{
    return allocator_symbol(allocator->module, allocator->prefix, name);
}

static bool delete_is_like_free(const struct allocator *allocator, const struct symbol *delete)
{
    scoped_footprint struct footprint of_delete = {0}, of_free = {0};
    return read_footprint(allocator->module, delete, &of_delete) &&
           read_footprint(allocator->module, own_symbol(allocator, "free"), &of_free) &&
           does_no_more(&of_delete, &of_free) && is_subset(&of_delete.jumps, &of_free.jumps);
}

// A program may define operator new itself, to count or to add a header: malloc must not replace that.
static enum operator_kind classify_in_program(const struct allocator *allocator, const struct symbol *new)
{
    scoped_footprint struct footprint of_new = {0}, of_malloc = {0};
    if (!read_footprint(allocator->module, new, &of_new) ||
        !read_footprint(allocator->module, own_symbol(allocator, "malloc"), &of_malloc))
        return OPERATORS_FOREIGN;
    if (leads_to(&of_new, allocator_function(allocator, "malloc")))
        return of_new.uses_memory ? OPERATORS_FOREIGN : OPERATORS_CALL_MALLOC;
    return (of_new.variables.count && does_no_more(&of_new, &of_malloc)) ||
                   (allocator->type->has_own_new && allocator->type->has_own_new(allocator))
               ? OPERATORS_LIKE_MALLOC
               : OPERATORS_FOREIGN;
}

enum operator_kind operators_classify(const struct allocator *allocator)
{
    struct module *module = allocator->module;
    const struct symbol *new = allocator_symbol(module, "", "_Znwm"),
                        *delete = allocator_symbol(module, "", "_ZdlPv"),
                        *free = own_symbol(allocator, "free");
    if (!new || !delete || !free || allocator->type->role == ROLE_LIBC)
        return OPERATORS_FOREIGN;
    if (delete->address == free->address)
        return OPERATORS_LIKE_MALLOC;
    // A library that has an allocator under a prefix is a program's code as much as an allocator's.
    if (module->executable || !allocator_symbol(module, "", "malloc"))
        return classify_in_program(allocator, new);
    return allocator->type->delete_is_free || (!allocator_symbol(module, "", "_ZnwmRKSt9nothrow_t") &&
                                               delete_is_like_free(allocator, delete))
               ? OPERATORS_LIKE_MALLOC
               : OPERATORS_DISTINCT;
}

bool operators_call(const struct allocator *allocator, const struct symbol *function, const char *name)
{
    scoped_footprint struct footprint footprint = {0};
    return read_footprint(allocator->module, function, &footprint) &&
           leads_to(&footprint, allocator_function(allocator, name));
}

// By the names of its type_info classes, which survive stripping.
static bool has_cxx_library(struct module *module)
{
    static const char name[] = "N10__cxxabiv1";
    size_t size = 0;
    const void *constants = module_section_bytes(module, ".rodata", &size);
    return constants && memmem(constants, size, name, strlen(name));
}

bool operators_are_hidden(const struct allocator *allocator)
{
    struct module *module = allocator->module;
    return module->executable && allocator->type->role != ROLE_LIBC && !module_symtab(module)->complete &&
           !allocator_symbol(module, "", "_Znwm") && !module_imports(module, "_Znwm") &&
           has_cxx_library(module);
}
