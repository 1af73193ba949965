#include "allocators/glibc/glibc.h"

#include "allocators/glibc/reader.h"

// A library that only looks like glibc may pass its calls on.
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

const struct allocator_type glibc_type = {
    .name = "glibc",
    .role = ROLE_LIBC,
    .needs_tls = true,
    .signatures = (const struct signature[]){{"malloc_trim", ""}, {0}},
    .has_leaves = has_leaves,
    .purge = purge,
    .reader = &glibc_reader,
};
