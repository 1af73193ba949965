#include "allocators/allocator.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>

// A local symbol such as `free` may be an unrelated function, unless its name has a prefix or the program is
// static.
const struct symbol *allocator_symbol(struct module *module, const char *prefix, const char *name)
{
    scoped_free char *full = xasprintf("%s%s", prefix, name);
    const struct symbol *symbol = symtab_named(module_symtab(module), full);
    bool is_static = module->executable && !module->owner->loader_base;
    return symbol && symbol->function && (symbol->global || is_static || strchr(full, '_')) ? symbol : NULL;
}

uint64_t allocator_function(const struct allocator *allocator, const char *name)
{
    const struct symbol *symbol = allocator_symbol(allocator->module, allocator->prefix, name);
    return symbol ? allocator->module->bias + symbol->address : 0;
}

struct statistic statistic_named(const char *name)
{
    struct statistic statistic = {.size = sizeof statistic.value};
    snprintf(statistic.name, sizeof statistic.name, "%s", name);
    return statistic;
}

bool allocator_ask(const struct allocator *allocator, const struct callee *callee, struct call *call,
                   struct statistic *statistic, struct error *err)
{
    struct syscall wake = SYSCALL(futex, 0, FUTEX_WAKE_PRIVATE);
    struct syscall_plan plan = {.calls = {.items = &wake, .count = 1}};
    if (!call->function)
        return error_set(err, "this %s has no function for statistics", allocator->type->name);
    struct call full = *call;
    full.data = statistic;
    full.data_size = sizeof *statistic;
    full.makes = call->makes ?: &plan;
    bool ok = call_function(callee, &full, err);
    call->result = full.result;
    return ok;
}

bool allocator_call_purge(const struct allocator *allocator, const struct callee *callee, struct call *call,
                          struct error *err)
{
    struct syscall calls[] = {SYSCALL(madvise, 0, page_bytes(), MADV_DONTNEED),
                              SYSCALL(futex, 0, FUTEX_WAKE_PRIVATE), SYSCALL(brk, 0)};
    struct syscall_plan plan = {.calls = {.items = calls, .count = COUNT_OF(calls)}};
    if (!call->function)
        return error_set(err, "the allocator (%s) has no call that gives free memory back",
                         allocator->type->name);
    struct call full = *call;
    full.makes = &plan;
    bool ok = call_function(callee, &full, err);
    call->result = full.result;
    return ok;
}
