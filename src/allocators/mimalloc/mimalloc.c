#include "allocators/mimalloc/mimalloc.h"

#include <linux/futex.h>

static const struct entry_point entry_points[] = {
    {"malloc_small zalloc zalloc_small malloc_aligned zalloc_aligned malloc_aligned_at zalloc_aligned_at",
     HANDLER_MALLOC,
     {.size_arg = 1}},
    {"mallocn calloc_aligned calloc_aligned_at", HANDLER_ALLOC, {.size_arg = 1, .count_arg = 2}},
    {"heap_malloc heap_zalloc heap_malloc_small heap_malloc_aligned heap_zalloc_aligned",
     HANDLER_ALLOC,
     {.size_arg = 2}},
    {"heap_calloc heap_mallocn heap_calloc_aligned", HANDLER_ALLOC, {.size_arg = 2, .count_arg = 3}},
    {"rezalloc realloc_aligned rezalloc_aligned realloc_aligned_at expand", HANDLER_REALLOC, {.size_arg = 2}},
    {"reallocn recalloc recalloc_aligned", HANDLER_REALLOC, {.size_arg = 2, .count_arg = 3}},
    {"free_size free_aligned free_size_aligned", HANDLER_FREE, {0}},
    {"new new_nothrow", HANDLER_NEW, {.size_arg = 1}},
    {"new_aligned new_aligned_nothrow", HANDLER_NEW, {.size_arg = 1, .align_arg = 2}},
    {0},
};

static bool owns_operator(const struct allocator *allocator, uint64_t operator_new)
{
    return allocator_function(allocator, "new") == operator_new;
}

static bool totals(const struct allocator *allocator, const struct callee *callee,
                   struct allocator_totals *sum, struct error *err)
{
    struct statistic statistic = {0};
    struct syscall calls[] = {SYSCALL(futex, 0, FUTEX_WAKE_PRIVATE), SYSCALL(getrusage, 0, 0)};
    struct call call = {.function = module_lookup(allocator->module, "mi_process_info"),
                        .args = {[5] = offsetof(struct statistic, value)}, // current_commit
                        .data_args = 1 << 5,
                        .makes = &(struct syscall_plan){.calls = {.items = calls, .count = COUNT_OF(calls)}}};
    bool ok = allocator_ask(allocator, callee, &call, &statistic, err);
    sum->held_bytes = statistic.value;
    return ok;
}

static bool purge(const struct allocator *allocator, const struct callee *callee, const char **called,
                  struct error *err)
{
    struct call call = {.function = module_lookup(allocator->module, *called = "mi_collect"),
                        .args = {true}}; // force
    return allocator_call_purge(allocator, callee, &call, err);
}

const struct allocator_type mimalloc_type = {
    .name = "mimalloc",
    .role = ROLE_REPLACEMENT,
    .needs_tls = true,
    .signatures = (const struct signature[]){{"mi_malloc", "mi_"}, {0}},
    .entry_points = entry_points,
    .owns_operator = owns_operator,
    .totals = totals,
    .purge = purge,
};
