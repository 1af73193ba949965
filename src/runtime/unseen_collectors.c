#include "runtime/unseen_collectors.h"

#include "base/checked.h"

#include <string.h>

#define GO_DEFAULT_PERCENT 100
// Go's heap starts at 0xc000000000 or, from Go 1.26, at a random address. It lies above a program that is not
// position-independent, and below all that the kernel places.
#define GO_HEAP_LOWEST (1ULL << 32)
#define GO_HEAP_HIGHEST (1ULL << 46)

static bool program_exports(const struct modules *modules, const char *name)
{
    struct module *program = modules_at(modules, modules->entry);
    return program && module_export(program, name);
}

static bool is_go(const struct modules *modules)
{
    struct module *program = modules_at(modules, modules->entry);
    uint64_t address, size;
    return program && module_section(program, ".go.buildinfo", &address, &size);
}

// The linker drops the functions that nothing calls, and the names of the others survive stripping.
static bool go_may_set_its_percent(const struct modules *modules)
{
    static const char *const sections[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    static const char function[] = "runtime/debug.setGCPercent";
    struct module *program = modules_at(modules, modules->entry);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        size_t size;
        const void *names = module_section_bytes(program, sections[i], &size);
        if (names)
            return memmem(names, size, function, sizeof function);
    }
    return true;
}

// UNKNOWN if the collector is switched off, or the program may overrule the setting.
static int64_t go_growth_percent(const struct modules *modules)
{
    if (go_may_set_its_percent(modules))
        return UNKNOWN;
    scoped_free char *setting = process_read_setting(modules->process, "environ", "GOGC=");
    if (!setting)
        return GO_DEFAULT_PERCENT;
    char *end;
    long percent = strtol(setting, &end, 10);
    if (strcmp(setting, "off") == 0 || percent < 0)
        return UNKNOWN;
    return *end || end == setting || percent > INT32_MAX ? GO_DEFAULT_PERCENT : percent;
}

// RSS leaves out objects that were never touched, such as a ballast, which Go counts as live.
static int64_t go_heap_bytes(const struct process *process)
{
    scoped_maps struct maps maps = {0};
    if (!maps_read(&maps, process, ERROR_LOGGED))
        return UNKNOWN;
    uint64_t bytes = 0;
    vec_each (part, &maps.list)
        if (part->writable && !part->inode && part->start >= GO_HEAP_LOWEST && part->start < GO_HEAP_HIGHEST)
            bytes += part->end - part->start;
    return (int64_t)bytes;
}

static struct collector_state without_figures(enum collector_kind kind)
{
    return (struct collector_state){.kind = kind,
                                    .collections = UNKNOWN,
                                    .old_collections = UNKNOWN,
                                    .floor_bytes = UNKNOWN,
                                    .used_bytes = UNKNOWN,
                                    .committed_bytes = UNKNOWN,
                                    .limit_bytes = UNKNOWN,
                                    .growth_percent = UNKNOWN};
}

void unseen_collector_detect(struct modules *modules, struct collector_state *state)
{
    if (is_go(modules)) {
        *state = without_figures(COLLECTOR_UNSEEN);
        state->growth_percent = go_growth_percent(modules);
        state->collection_due = state->growth_percent != UNKNOWN;
    } else if (modules_named(modules, "libnode.") || program_exports(modules, "node_module_register")) {
        *state = without_figures(COLLECTOR_OF_V8);
    } else if (modules_named(modules, "libcoreclr.") || modules_named(modules, "libphp") ||
               program_exports(modules, "DotNetRuntimeInfo") ||
               program_exports(modules, "zend_gc_collect_cycles")) {
        *state = without_figures(COLLECTOR_UNSEEN);
    }
}

void unseen_collector_read(const struct process *process, struct collector_state *state)
{
    if (state->kind == COLLECTOR_UNSEEN && state->growth_percent != UNKNOWN)
        state->committed_bytes = go_heap_bytes(process);
}
