#include "trace/purge.h"

#include "inject/call.h"

#include <linux/futex.h>
#include <sys/mman.h>

bool allocator_purge(const struct allocator *allocator, bool ignore_seccomp, const char **called,
                     struct error *err)
{
    char all_arenas[] = "arena.4096.purge";
    struct syscall calls[] = {SYSCALL(madvise, 0, PAGE_BYTES, MADV_DONTNEED),
                              SYSCALL(futex, 0, FUTEX_WAKE_PRIVATE), SYSCALL(brk, 0)};
    struct syscall_plan plan = {.calls = {.items = calls, .count = COUNT_OF(calls)}};
    struct call call = {.makes = &plan, .ignore_seccomp = ignore_seccomp};
    *called = NULL;
    if (allocator->kind == ALLOCATOR_GLIBC) {
        call.function = allocator_function(allocator, *called = "malloc_trim");
    } else if (allocator->kind == ALLOCATOR_TCMALLOC) {
        call.function = module_lookup(allocator->module, *called = "MallocExtension_ReleaseFreeMemory");
    } else if (allocator->kind == ALLOCATOR_MIMALLOC) {
        call.function = module_lookup(allocator->module, *called = "mi_collect");
        call.args[0] = true; // force
    } else if (allocator->kind == ALLOCATOR_JEMALLOC) {
        call.function = allocator_function(allocator, *called = "mallctl");
        call.data = all_arenas;
        call.data_size = sizeof all_arenas;
        call.data_args = 1;
    }
    if (!call.function)
        return error_set(err, "the allocator (%s) has no call that gives free memory back", allocator->name);
    if (!call_function(allocator->module->owner, &call, err))
        return false;
    return allocator->kind != ALLOCATOR_JEMALLOC || (int)call.result == 0 ||
           error_set(err, "jemalloc refused %s with error %d", all_arenas, (int)call.result);
}
