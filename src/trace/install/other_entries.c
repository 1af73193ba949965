#include "trace/install/other_entries.h"

#include "base/text.h"

void table_entries(const struct script_plan *plan, const struct modules *modules, entry_list *entries)
{
    static const struct entry_point members[] = {
        {"malloc", HANDLER_TABLE_MALLOC, .hook = {.size_arg = 2}},
        {"calloc", HANDLER_ALLOC, .hook = {.size_arg = 2, .count_arg = 3}},
        {"realloc", HANDLER_TABLE_REALLOC, .hook = {.size_arg = 3}},
        {"free", HANDLER_TABLE_FREE, .hook = {0}},
    };
    for (const uint64_t *table = plan->tables; table < plan->tables + SCRIPT_TABLES && *table; table++) {
        for (size_t i = 0; i < COUNT_OF(members); i++) {
            struct entry entry = {.name = members[i].names,
                                  .module = modules_at(modules, *table),
                                  .pointer = *table + offsetof(struct allocator_table, malloc) + 8 * i,
                                  .handler = members[i].handler,
                                  .hook = members[i].hook};
            entry.hook.leaf_bytes = plan->small_bytes;
            entry.hook.arena_bytes = plan->arena_bytes;
            memory_read(&modules->memory, entry.pointer, &entry.address, sizeof entry.address);
            vec_push(entries, entry);
        }
    }
}

static bool add_saving(struct module *module, const char *name, enum hook_call call, entry_list *entries)
{
    const struct symbol *symbol = module ? allocator_symbol(module, "", name) : NULL;
    if (symbol) {
        struct entry entry = entry_for(module, symbol, HANDLER_SAVING, (struct hook){.call = call});
        entry.optional = call < CALL_MPROTECT;
        entries_add(entries, entry);
    }
    return symbol != NULL;
}

void mapping_entries(struct module *module, entry_list *entries)
{
    if (module_is_glibc_loader(module) || !add_saving(module, "munmap", CALL_MUNMAP, entries))
        return;
    add_saving(module, "mmap", CALL_MMAP, entries);
    add_saving(module, "mmap64", CALL_MMAP, entries);
    add_saving(module, "mremap", CALL_MREMAP, entries);
    add_saving(module, "mprotect", CALL_MPROTECT, entries);
    add_saving(module, "pkey_mprotect", CALL_PKEY_MPROTECT, entries);
    add_saving(module, "madvise", CALL_MADVISE, entries);
    add_saving(module, "brk", CALL_BRK, entries);
    add_saving(module, "sbrk", CALL_SBRK, entries);
    add_saving(module, "shmget", CALL_SHMGET, entries);
    add_saving(module, "shmat", CALL_SHMAT, entries);
    add_saving(module, "shmdt", CALL_SHMDT, entries);
    add_saving(module, "prctl", CALL_PRCTL, entries);
    add_saving(module, "setrlimit", CALL_SETRLIMIT, entries);
    add_saving(module, "prlimit", CALL_PRLIMIT, entries);
    add_saving(module, "syscall", CALL_SYSCALL, entries);
}

void system_entries(const struct modules *modules, entry_list *entries)
{
    vec_each (module, &modules->loaded) // tcmalloc has these too, and goes to the kernel by itself
        mapping_entries(*module, entries);
    add_saving(modules_at(modules, modules->loader_base), "_dl_debug_state", CALL_LOADER, entries);
}
