#include "allocators/tcmalloc/tcmalloc.h"

#include "allocators/tcmalloc/layout.h"

static const struct entry_point entry_points[] = {
    {"malloc_skip_new_handler", HANDLER_MALLOC, .hook = {.size_arg = 1}},
    {"new_nothrow newarray_nothrow new_aligned_nothrow newarray_aligned_nothrow", HANDLER_MALLOC,
     .hook = {.size_arg = 1}},
    // Its debug build ends the program if a block from malloc is deleted.
    {"new", HANDLER_NEW, .hook = {.size_arg = 1}, .substitute = "new_nothrow"},
    {"newarray", HANDLER_NEW, .hook = {.size_arg = 1}, .substitute = "newarray_nothrow"},
    {"new_aligned", HANDLER_NEW, .hook = {.size_arg = 1}, .substitute = "new_aligned_nothrow"},
    {"newarray_aligned", HANDLER_NEW, .hook = {.size_arg = 1}, .substitute = "newarray_aligned_nothrow"},
    {"delete delete_sized delete_nothrow delete_aligned delete_sized_aligned delete_aligned_nothrow "
     "deletearray deletearray_sized deletearray_nothrow deletearray_aligned deletearray_sized_aligned "
     "deletearray_aligned_nothrow",
     HANDLER_FREE, .hook = {0}},
    {0},
};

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

static bool is_in(struct space *space, struct module *module)
{
    return tc_find_size_map(&(struct tc_heap){0}, space, module);
}

const struct allocator_type tcmalloc_type = {
    .name = "tcmalloc",
    .role = ROLE_REPLACEMENT,
    .needs_tls = true,
    .signatures = (const struct signature[]){{"tc_malloc", "tc_"}, {0}},
    .entry_points = entry_points,
    .totals = totals,
    .purge = purge,
    .reader = &tcmalloc_reader,
    .is_in = is_in,
};
