#include "allocators/jemalloc/jemalloc.h"

#include "allocators/jemalloc/reader.h"

#define ALL_ARENAS "4096" // MALLCTL_ARENAS_ALL

static const struct signature signatures[] = {
    {"mallctl", ""}, {"je_mallocx", "je_"}, {"_rjem_mallocx", "_rjem_"}, {"je_malloc", "je_"}, {0},
};

static const struct entry_point entry_points[] = {
    {"mallocx", HANDLER_MALLOC, .hook = {.size_arg = 1}},
    {"__aligned_alloc", HANDLER_ALLOC, .hook = {.size_arg = 2}},
    {"rallocx", HANDLER_REALLOC, .hook = {.size_arg = 2}},
    {"xallocx", HANDLER_RESIZE, .hook = {.size_arg = 2}},
    {"dallocx sdallocx", HANDLER_FREE, .hook = {0}},
    {0},
};

static bool has_leaves(const struct allocator *allocator)
{
    (void)allocator;
    return true;
}

// The slow path of its operator new, in 5.3.0 and in 5.3.1.
static bool has_own_new(const struct allocator *allocator)
{
    return module_lookup(allocator->module, "_Z13fallback_implILb0EEPvm") ||
           module_lookup(allocator->module, "_Z15fallbackNewImplILb0EEPvm");
}

// Without `value` it writes to the name, and reads nothing.
static bool control(const struct allocator *allocator, const struct callee *callee, const char *name,
                    uint64_t *value, struct error *err)
{
    struct statistic statistic = statistic_named(name);
    struct call call = {.function = allocator_function(allocator, "mallctl"),
                        .args = {offsetof(struct statistic, name), offsetof(struct statistic, value),
                                 offsetof(struct statistic, size), offsetof(struct statistic, value),
                                 value ? 0 : sizeof statistic.value},
                        .data_args = value ? 0x7 : 0xf};
    if (!allocator_ask(allocator, callee, &call, &statistic, err))
        return false;
    if (value)
        *value = statistic.value;
    return (int)call.result == 0 ||
           error_set(err, "this jemalloc has no %s: it was built without statistics", name);
}

static bool totals(const struct allocator *allocator, const struct callee *callee,
                   struct allocator_totals *sum, struct error *err)
{
    uint64_t active = 0, dirty_pages = 0, page = 0; // its own pages, which may be larger than the kernel's
    if (!control(allocator, callee, "epoch", NULL, err) ||
        !control(allocator, callee, "stats.allocated", &sum->used_bytes, err) ||
        !control(allocator, callee, "arenas.page", &page, err) ||
        !control(allocator, callee, "stats.active", &active, err) ||
        !control(allocator, callee, "stats.arenas." ALL_ARENAS ".pdirty", &dirty_pages, err))
        return false;
    sum->split = true;
    sum->held_bytes = active + dirty_pages * page;
    return true;
}

static bool purge(const struct allocator *allocator, const struct callee *callee, const char **called,
                  struct error *err)
{
    char name[] = "arena." ALL_ARENAS ".purge";
    struct call call = {.function = allocator_function(allocator, *called = "mallctl"),
                        .data = name,
                        .data_size = sizeof name,
                        .data_args = 1};
    return allocator_call_purge(allocator, callee, &call, err) &&
           ((int)call.result == 0 ||
            error_set(err, "jemalloc refused %s with error %d", name, (int)call.result));
}

const struct allocator_type jemalloc_type = {
    .name = "jemalloc",
    .role = ROLE_REPLACEMENT,
    .needs_tls = true,
    .delete_is_free = true,
    .signatures = signatures,
    .entry_points = entry_points,
    .has_leaves = has_leaves,
    .has_own_new = has_own_new,
    .totals = totals,
    .purge = purge,
    .reader = &jemalloc_reader,
    .is_in = jemalloc_is_in,
    .hides_in_libraries = true, // such as one in Rust, which exports none of its functions
};
