#include "allocators/glibc/glibc.h"

#include "allocators/glibc/reader.h"
#include "allocators/search.h"

// In libc.so, in a static program, and in libc_malloc_debug.so. Other allocators have malloc_trim too.
static const struct signature signatures[] = {
    {"__default_morecore", ""}, {"__glibc_morecore", ""}, {"_int_malloc", ""}, {"mcheck_pedantic", ""}, {0},
};

// libc_malloc_debug.so passes its calls on.
static bool has_leaves(const struct allocator *allocator)
{
    return allocator_function(allocator, "gnu_get_libc_version");
}

static bool purge(const struct allocator *allocator, const struct callee *callee, const char **called,
                  struct error *err)
{
    struct call call = {.function = allocator_function(allocator, *called = "malloc_trim")};
    return allocator_call_purge(allocator, callee, &call, err);
}

// Only a static program has it linked in.
static bool is_in(struct space *space, struct module *module)
{
    const char message[] = "corrupted double-linked list";
    return !module->owner->loader_base && search_constants(space, module, message, sizeof message);
}

const struct allocator_type glibc_type = {
    .name = "glibc",
    .role = ROLE_LIBC,
    .needs_tls = true,
    .signatures = signatures,
    .has_leaves = has_leaves,
    .purge = purge,
    .reader = &glibc_reader,
    .is_in = is_in,
};
