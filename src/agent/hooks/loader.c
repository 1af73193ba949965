#include "agent/hooks/loader.h"

#include "agent/budget.h"
#include "agent/os.h"
#include "agent/stacks/known_pages.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/script.h"

#include <linux/elf.h>

#define TAG_GNU_HASH 0x6ffffef5
#define NAP_MS 2

// One of these, each ended by a space, is exported by any allocator that the inspector knows.
static const char allocator_names[] = "malloc mi_malloc mi_malloc_aligned tc_malloc je_malloc _rjem_malloc ";
// The same for interpreters. The inspector gives one its reader once it has started, and must be watching by
// then.
static const char interpreter_names[] = "PyEval_EvalCode ruby_init perl_construct ";

static bool holds(const struct region_module *module, const void *object, uint64_t size)
{
    return (uint64_t)object >= module->start && (uint64_t)object < module->end &&
           pages_readable((uint64_t)object, size);
}

// glibc has added the bias to the addresses in the dynamic section; musl has not.
static const uint32_t *find_hash_table(const struct agent_module *module)
{
    for (const Elf64_Dyn *entry = (const Elf64_Dyn *)module->new_dynamic;
         holds(&module->shared, entry, sizeof *entry) && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == TAG_GNU_HASH)
            return (const uint32_t *)(entry->d_un.d_ptr +
                                      (entry->d_un.d_ptr < module->shared.start ? module->shared.bias : 0));
    return NULL;
}

// Names are not compared: two with one hash only cost a needless wait.
static bool has_hash(const struct region_module *module, const uint32_t *table, uint32_t hash)
{
    uint32_t bucket_count = table[0], first_symbol = table[1], filter_words = table[2];
    const uint32_t *buckets = table + 4 + 2ULL * filter_words, *bucket = buckets + hash % bucket_count;
    if (!holds(module, bucket, sizeof *bucket) || !*bucket || *bucket < first_symbol)
        return false;
    for (const uint32_t *link = buckets + bucket_count + (*bucket - first_symbol);
         holds(module, link, sizeof *link); link++)
        if ((*link | 1) == (hash | 1) || *link & 1) // the low bit ends a chain
            return (*link | 1) == (hash | 1);
    return false;
}

static bool exports_one_of(const struct agent_module *module, const char *names)
{
    const uint32_t *table = find_hash_table(module);
    if (!holds(&module->shared, table, 4 * sizeof *table) || !table[0])
        return false;
    for (const char *letter = names; *letter; letter++) {
        uint32_t hash = 5381;
        for (; *letter != ' '; letter++)
            hash = hash * 33 + (uint8_t)*letter;
        if (has_hash(&module->shared, table, hash))
            return true;
    }
    return false;
}

// The thread has no mark, so it must stay in our code: it counts naps, and does not read the clock.
// False if it gave up.
static bool await_inspector(void)
{
    uint32_t loads = REGION->usage.allocator_loads + 1, limit_ms = REGION->control.hook_wait_ms;
    STORE(REGION->usage.allocator_loads, loads);
    limit_ms = limit_ms < HOOK_WAIT_MAX_MS ? limit_ms : HOOK_WAIT_MAX_MS;
    for (uint32_t waited_ms = 0; LOAD(REGION->control.allocator_loads_seen) != loads; waited_ms += NAP_MS) {
        if (!LOAD(state.counting))
            return true;
        if (waited_ms >= limit_ms || !LOAD(REGION->control.hook_wait_ms) || !os_nap(NAP_MS)) {
            STORE(REGION->control.hook_wait_ms, 0); // the inspector may be dead
            return false;
        }
    }
    return true;
}

// No code of a new library has run yet.
void loader_changed(void)
{
    bool any_new = false, any_allocator = false, any_interpreter = false;
    modules_refresh();
    script_follow_loader();
    for (uint32_t i = 1; i < config.settings.module_count; i++) {
        struct agent_module *module = &MODULES[i];
        if (!module->new_dynamic)
            continue;
        any_new = true;
        any_allocator |= module->awaited = exports_one_of(module, allocator_names);
        any_interpreter |= exports_one_of(module, interpreter_names);
        module->new_dynamic = 0;
    }
    if (any_new)
        ADD(REGION->usage.loads, 1);
    if ((any_allocator || any_interpreter) && !await_inspector() && any_allocator)
        budget_note(SHORTAGE_LATE_HOOKS);
}
