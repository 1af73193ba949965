#include "allocators/tcmalloc/tcmalloc.h"

static const struct entry_point entry_points[] = {
    {"malloc_skip_new_handler", HANDLER_MALLOC, {.size_arg = 1}},
    {"new newarray", HANDLER_NEW, {.size_arg = 1}},
    {0},
};

static bool owns_operator(const struct allocator *allocator, uint64_t operator_new)
{
    return allocator_function(allocator, "new") == operator_new;
}

static bool read_property(const struct allocator *allocator, const struct callee *callee, const char *name,
                          uint64_t *value, struct error *err)
{
    struct statistic statistic = statistic_named(name);
    struct call call = {.function = module_lookup(allocator->module, "MallocExtension_GetNumericProperty"),
                        .args = {offsetof(struct statistic, name), offsetof(struct statistic, value)},
                        .data_args = 0x3};
    if (!allocator_ask(allocator, callee, &call, &statistic, err))
        return false;
    *value = statistic.value;
    return (int)call.result || error_set(err, "this tcmalloc does not report %s", name);
}

static bool totals(const struct allocator *allocator, const struct callee *callee,
                   struct allocator_totals *sum, struct error *err)
{
    uint64_t size = 0, returned = 0;
    if (!read_property(allocator, callee, "generic.current_allocated_bytes", &sum->used_bytes, err) ||
        !read_property(allocator, callee, "tcmalloc.pageheap_unmapped_bytes", &returned, err) ||
        !read_property(allocator, callee, "generic.heap_size", &size, err))
        return false;
    sum->split = true;
    sum->held_bytes = size - MIN(size, returned);
    return true;
}

static bool purge(const struct allocator *allocator, const struct callee *callee, const char **called,
                  struct error *err)
{
    struct call call = {.function =
                            module_lookup(allocator->module, *called = "MallocExtension_ReleaseFreeMemory")};
    return allocator_call_purge(allocator, callee, &call, err);
}

const struct allocator_type tcmalloc_type = {
    .name = "tcmalloc",
    .role = ROLE_REPLACEMENT,
    .needs_tls = true,
    .signatures = (const struct signature[]){{"tc_malloc", "tc_"}, {0}},
    .entry_points = entry_points,
    .owns_operator = owns_operator,
    .totals = totals,
    .purge = purge,
};
