#include "runtime/unseen_collectors.h"

#include "base/checked.h"

#include <string.h>

#define GO_DEFAULT_PERCENT 100
#define GO_HEAP_ADDRESS 0xc000000000 // before Go 1.26, which randomises it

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

// UNKNOWN if the collector is switched off.
static int64_t go_growth_percent(const struct process *process)
{
    scoped_free char *setting = process_read_setting(process, "environ", "GOGC=");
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
    uint64_t end = GO_HEAP_ADDRESS;
    for (const struct mapping *part; (part = maps_find(&maps, end)) && part->writable;)
        end = part->end;
    return (int64_t)(end - GO_HEAP_ADDRESS);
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
        state->growth_percent = go_growth_percent(modules->process);
        state->collection_due = state->growth_percent != UNKNOWN;
        state->committed_bytes = go_heap_bytes(modules->process);
    } else if (modules_named(modules, "libnode.") || program_exports(modules, "node_module_register")) {
        *state = without_figures(COLLECTOR_OF_V8);
    } else if (modules_named(modules, "libcoreclr.") || modules_named(modules, "libphp") ||
               program_exports(modules, "DotNetRuntimeInfo") ||
               program_exports(modules, "zend_gc_collect_cycles")) {
        *state = without_figures(COLLECTOR_UNSEEN);
    }
}
