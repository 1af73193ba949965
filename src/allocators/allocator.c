#include "allocators/allocator.h"

#include "base/text.h"

#include <string.h>

struct function {
    const char *names; // separated by spaces
    enum handler handler;
    struct hook hook;
};

// Each name is tried as it stands and with the allocator's prefix.
static const struct function standard[] = {
    {"malloc", HANDLER_MALLOC, {.size_arg = 1, .leaf_bytes = UINT32_MAX}},
    {"valloc pvalloc", HANDLER_MALLOC, {.size_arg = 1}},
    {"calloc", HANDLER_ALLOC, {.size_arg = 1, .count_arg = 2, .leaf_bytes = UINT32_MAX}},
    {"memalign aligned_alloc", HANDLER_ALLOC, {.size_arg = 2}},
    {"posix_memalign", HANDLER_OUTPUT, {.size_arg = 3}},
    {"realloc", HANDLER_REALLOC, {.size_arg = 2, .zero_frees = 1}},
    {"reallocarray", HANDLER_REALLOC, {.size_arg = 2, .count_arg = 3, .zero_frees = 1}},
    {"free", HANDLER_FREE, {.leaf_bytes = UINT32_MAX}},
    {"cfree free_sized free_aligned_sized", HANDLER_FREE, {0}},
};

// The allocators' own calls, which are tried only with the prefix.
static const struct function extended[] = {
    {"mallocx malloc_small zalloc zalloc_small malloc_aligned zalloc_aligned malloc_aligned_at "
     "zalloc_aligned_at "
     "malloc_skip_new_handler",
     HANDLER_MALLOC,
     {.size_arg = 1}},
    {"mallocn calloc_aligned calloc_aligned_at", HANDLER_ALLOC, {.size_arg = 1, .count_arg = 2}},
    {"heap_malloc heap_zalloc heap_malloc_small heap_malloc_aligned heap_zalloc_aligned",
     HANDLER_ALLOC,
     {.size_arg = 2}},
    {"heap_calloc heap_mallocn heap_calloc_aligned", HANDLER_ALLOC, {.size_arg = 2, .count_arg = 3}},
    {"rallocx rezalloc realloc_aligned rezalloc_aligned realloc_aligned_at expand",
     HANDLER_REALLOC,
     {.size_arg = 2}},
    {"reallocn recalloc recalloc_aligned", HANDLER_REALLOC, {.size_arg = 2, .count_arg = 3}},
    {"xallocx", HANDLER_RESIZE, {.size_arg = 2}},
    {"dallocx sdallocx free_size free_aligned free_size_aligned", HANDLER_FREE, {0}},
};

// libstdc++'s operators call malloc and free, and need no patch. These are an allocator's own.
static const struct function operators[] = {
    {"_Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t mi_new mi_new_nothrow tc_new tc_newarray",
     HANDLER_NEW,
     {.size_arg = 1}},
    {"_ZnwmSt11align_val_t _ZnamSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t "
     "_ZnamSt11align_val_tRKSt9nothrow_t mi_new_aligned mi_new_aligned_nothrow",
     HANDLER_NEW,
     {.size_arg = 1, .align_arg = 2}},
    {"_ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t "
     "_ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t "
     "_ZdlPvSt11align_val_tRKSt9nothrow_t "
     "_ZdaPvSt11align_val_tRKSt9nothrow_t",
     HANDLER_FREE,
     {0}},
};

// How an allocator is known: by a function that only it has. The first match in a module counts.
static const struct signature {
    const char *symbol, *name, *prefix;
    enum allocator_kind kind;
} signatures[] = {
    {"mallctl", "jemalloc", "", ALLOCATOR_JEMALLOC},
    {"je_mallocx", "jemalloc", "je_", ALLOCATOR_JEMALLOC},
    {"_rjem_mallocx", "jemalloc", "_rjem_", ALLOCATOR_JEMALLOC},
    {"je_malloc", "jemalloc", "je_", ALLOCATOR_JEMALLOC},
    {"tc_malloc", "tcmalloc", "tc_", ALLOCATOR_TCMALLOC},
    {"mi_malloc", "mimalloc", "mi_", ALLOCATOR_MIMALLOC},
    {"__libc_malloc_impl", "musl", "", ALLOCATOR_MUSL},
    {"__dls3", "musl", "", ALLOCATOR_MUSL},
    {"malloc_trim", "glibc", "", ALLOCATOR_GLIBC},
    {"malloc", "other", "", ALLOCATOR_OTHER},
};

// A program may have a private function called `free`; with a prefix, or in a static program, it is no
// accident.
static const struct symbol *find_function(struct module *module, const char *prefix, const char *name)
{
    scoped_free char *full = xasprintf("%s%s", prefix, name);
    const struct symbol *symbol = symtab_named(module_symtab(module), full);
    bool is_static = module->executable && !module->owner->loader_base;
    return symbol && symbol->function && (symbol->global || is_static || strchr(full, '_')) ? symbol : NULL;
}

static int compare_allocators(const void *left, const void *right)
{
    const struct allocator *a = left, *b = right;
    return COMPARE(a->kind, b->kind) ?: COMPARE(b->module->executable, a->module->executable);
}

static bool is_private(struct module *module)
{
    registry_each (sign, private_allocators)
        if (module_lookup(module, (*sign)->symbol))
            return !find_function(module, "", "malloc");
    return false;
}

void allocators_find(const struct modules *modules, allocator_list *allocators)
{
    vec_each (module, &modules->loaded) {
        if (text_starts(text_basename((*module)->path),
                        "ld-linux")) // it has a small malloc for its own start
            continue;
        for (const struct signature *sign = signatures; sign < signatures + COUNT_OF(signatures); sign++) {
            if (find_function(*module, "", sign->symbol) && find_function(*module, sign->prefix, "malloc") &&
                !is_private(*module)) {
                vec_push(allocators, (struct allocator){.kind = sign->kind,
                                                        .name = sign->name,
                                                        .module = *module,
                                                        .prefix = sign->prefix});
                break;
            }
        }
    }
    vec_sort(allocators, compare_allocators);
}

uint64_t allocator_function(const struct allocator *allocator, const char *name)
{
    const struct symbol *symbol = find_function(allocator->module, allocator->prefix, name);
    return symbol ? allocator->module->bias + symbol->address : 0;
}

void entries_add(entry_list *entries, struct entry entry)
{
    vec_each (known, entries)
        if (known->address == entry.address)
            return;
    vec_push(entries, entry);
}

static struct entry entry_for(struct module *module, const struct symbol *symbol, enum handler handler,
                              struct hook hook)
{
    return (struct entry){.name = symbol->name,
                          .module = module,
                          .address = module->bias + symbol->address,
                          .size = symbol->size,
                          .handler = handler,
                          .hook = hook};
}

// A library that only looks like glibc may pass its calls on. In a program, the allocator's own mappings
// could not be told from the program's.
static bool has_leaves(const struct allocator *allocator)
{
    bool is_glibc =
        allocator->kind == ALLOCATOR_GLIBC && find_function(allocator->module, "", "gnu_get_libc_version");
    return (is_glibc || allocator->kind == ALLOCATOR_JEMALLOC) && !allocator->module->executable;
}

static void add_function(const struct allocator *allocator, const struct symbol *symbol,
                         const struct function *function, entry_list *entries)
{
    struct entry entry = entry_for(allocator->module, symbol, function->handler, function->hook);
    if (!has_leaves(allocator))
        entry.hook.leaf_bytes = 0;
    if (function->handler == HANDLER_NEW)
        entry.substitute = allocator_function(allocator, function->hook.align_arg ? "memalign" : "malloc");
    if (function->handler != HANDLER_NEW || entry.substitute)
        entries_add(entries, entry);
}

static void add_table(const struct allocator *allocator, const char *prefix, const struct function *table,
                      size_t count, entry_list *entries)
{
    for (const struct function *function = table; function < table + count; function++) {
        scoped_free char *names = xstrdup(function->names);
        for (char *rest = names, *name; (name = strsep(&rest, " "));) {
            const struct symbol *symbol = find_function(allocator->module, prefix, name);
            if (symbol)
                add_function(allocator, symbol, function, entries);
        }
    }
}

// A program with a prefixed allocator keeps libc's malloc, and an operator new that may lead to either.
static bool replaces_malloc(const struct allocator *allocator)
{
    const struct symbol *symbol = find_function(allocator->module, "", "malloc");
    return symbol && allocator->module->bias + symbol->address == allocator_function(allocator, "malloc");
}

// In a program, operator new may be the program's own: to call malloc in its place would skip that.
static bool owns_operators(const struct allocator *allocator)
{
    if (allocator->kind > ALLOCATOR_MIMALLOC)
        return false;
    if (!allocator->module->executable)
        return true;
    const struct symbol *ours = find_function(allocator->module, "", "_Znwm");
    const struct symbol *theirs = find_function(allocator->module, allocator->prefix, "new");
    return replaces_malloc(allocator) && ours &&
           (theirs ? theirs->address == ours->address
                   : module_lookup(allocator->module, "_Z13fallback_implILb0EEPvm") != 0);
}

void allocator_entries(const struct allocator *allocator, entry_list *entries)
{
    add_table(allocator, "", standard, COUNT_OF(standard), entries);
    add_table(allocator, allocator->prefix, standard, COUNT_OF(standard), entries);
    if (allocator->kind <= ALLOCATOR_MIMALLOC)
        add_table(allocator, allocator->prefix, extended, COUNT_OF(extended), entries);
    if (owns_operators(allocator))
        add_table(allocator, "", operators, COUNT_OF(operators), entries);
}

void table_entries(const struct script_plan *plan, const struct modules *modules, entry_list *entries)
{
    static const struct function members[] = {
        {"malloc", HANDLER_TABLE_MALLOC, {.size_arg = 2}},
        {"calloc", HANDLER_ALLOC, {.size_arg = 2, .count_arg = 3}},
        {"realloc", HANDLER_TABLE_REALLOC, {.size_arg = 3}},
        {"free", HANDLER_TABLE_FREE, {0}},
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
    const struct symbol *symbol = module ? find_function(module, "", name) : NULL;
    if (symbol) {
        struct entry entry = entry_for(module, symbol, HANDLER_SAVING, (struct hook){.call = call});
        entry.optional = call < CALL_MPROTECT;
        entries_add(entries, entry);
    }
    return symbol != NULL;
}

void system_entries(const struct modules *modules, entry_list *entries)
{
    // tcmalloc has these too, and goes to the kernel by itself.
    vec_each (module, &modules->loaded) {
        if (text_starts(text_basename((*module)->path), "ld-linux") ||
            !add_saving(*module, "munmap", CALL_MUNMAP, entries))
            continue;
        add_saving(*module, "mmap", CALL_MMAP, entries);
        add_saving(*module, "mmap64", CALL_MMAP, entries);
        add_saving(*module, "mremap", CALL_MREMAP, entries);
        add_saving(*module, "mprotect", CALL_MPROTECT, entries);
        add_saving(*module, "pkey_mprotect", CALL_PKEY_MPROTECT, entries);
        add_saving(*module, "madvise", CALL_MADVISE, entries);
        add_saving(*module, "brk", CALL_BRK, entries);
        add_saving(*module, "prctl", CALL_PRCTL, entries);
        add_saving(*module, "syscall", CALL_SYSCALL, entries);
    }
    add_saving(modules_at(modules, modules->loader_base), "_dl_debug_state", CALL_LOADER, entries);
}
