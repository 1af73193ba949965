#include "heap/statistics.h"

#include "base/memory.h"
#include "inject/call.h"

#include <linux/futex.h>
#include <stddef.h>

struct question {
    const struct allocator *allocator;
    bool ignore_seccomp;
    struct error *err;
};

// What goes to the target and back.
struct exchange {
    uint64_t value, size;
    char name[64];
};

static bool ask(const struct question *question, struct call *call, struct exchange *exchange)
{
    struct syscall calls[] = {SYSCALL(futex, 0, FUTEX_WAKE_PRIVATE), SYSCALL(getrusage, 0, 0)};
    struct syscall_plan plan = {
        .calls = {.items = calls, .count = question->allocator->kind == ALLOCATOR_MIMALLOC ? 2 : 1}};
    if (!call->function)
        return error_set(question->err, "this %s has no function for statistics", question->allocator->name);
    struct call full = *call;
    full.data = exchange;
    full.data_size = sizeof *exchange;
    full.makes = &plan;
    full.ignore_seccomp = question->ignore_seccomp;
    if (!call_function(question->allocator->module->owner, &full, question->err))
        return false;
    call->result = full.result;
    return true;
}

static struct exchange exchange_named(const char *name)
{
    struct exchange exchange = {.size = sizeof exchange.value};
    snprintf(exchange.name, sizeof exchange.name, "%s", name);
    return exchange;
}

// Without `value` it writes to the name, and reads nothing.
static bool ask_jemalloc(const struct question *question, const char *name, uint64_t *value)
{
    struct exchange exchange = exchange_named(name);
    struct call call = {.function = allocator_function(question->allocator, "mallctl"),
                        .args = {offsetof(struct exchange, name), offsetof(struct exchange, value),
                                 offsetof(struct exchange, size), offsetof(struct exchange, value),
                                 value ? 0 : sizeof exchange.value},
                        .data_args = value ? 0x7 : 0xf};
    if (!ask(question, &call, &exchange))
        return false;
    if (value)
        *value = exchange.value;
    return (int)call.result == 0 ||
           error_set(question->err, "this jemalloc has no %s: it was built without statistics", name);
}

static bool jemalloc_totals(const struct question *question, struct allocator_totals *totals)
{
    uint64_t active = 0, dirty_pages = 0;
    if (!ask_jemalloc(question, "epoch", NULL) ||
        !ask_jemalloc(question, "stats.allocated", &totals->used_bytes) ||
        !ask_jemalloc(question, "stats.active", &active) ||
        !ask_jemalloc(question, "stats.arenas.4096.pdirty", &dirty_pages))
        return false;
    totals->held_bytes = active + dirty_pages * PAGE_BYTES;
    return true;
}

static bool ask_tcmalloc(const struct question *question, const char *name, uint64_t *value)
{
    struct exchange exchange = exchange_named(name);
    struct call call = {.function =
                            module_lookup(question->allocator->module, "MallocExtension_GetNumericProperty"),
                        .args = {offsetof(struct exchange, name), offsetof(struct exchange, value)},
                        .data_args = 0x3};
    if (!ask(question, &call, &exchange))
        return false;
    *value = exchange.value;
    return (int)call.result || error_set(question->err, "this tcmalloc does not report %s", name);
}

static bool tcmalloc_totals(const struct question *question, struct allocator_totals *totals)
{
    uint64_t size = 0, returned = 0;
    if (!ask_tcmalloc(question, "generic.current_allocated_bytes", &totals->used_bytes) ||
        !ask_tcmalloc(question, "tcmalloc.pageheap_unmapped_bytes", &returned) ||
        !ask_tcmalloc(question, "generic.heap_size", &size))
        return false;
    totals->held_bytes = size - MIN(size, returned);
    return true;
}

static bool mimalloc_totals(const struct question *question, struct allocator_totals *totals)
{
    struct exchange exchange = {0};
    struct call call = {.function = module_lookup(question->allocator->module, "mi_process_info"),
                        .args = {[5] = offsetof(struct exchange, value)}, // current_commit
                        .data_args = 1 << 5};
    if (!ask(question, &call, &exchange))
        return false;
    totals->held_bytes = exchange.value;
    return true;
}

bool allocator_has_statistics(const struct allocator *allocator)
{
    return allocator->kind <= ALLOCATOR_MIMALLOC;
}

bool allocator_totals(const struct allocator *allocator, bool ignore_seccomp, struct allocator_totals *totals,
                      struct error *err)
{
    struct question question = {.allocator = allocator, .ignore_seccomp = ignore_seccomp, .err = err};
    *totals = (struct allocator_totals){.split = allocator->kind != ALLOCATOR_MIMALLOC};
    bool ok = allocator->kind == ALLOCATOR_JEMALLOC   ? jemalloc_totals(&question, totals)
              : allocator->kind == ALLOCATOR_TCMALLOC ? tcmalloc_totals(&question, totals)
                                                      : mimalloc_totals(&question, totals);
    totals->held_bytes = MAX(totals->held_bytes, totals->used_bytes); // the calls are not of one instant
    return ok;
}
