#include "trace/install/late_hooks.h"

#include "base/log.h"
#include "base/progress.h"
#include "inject/stop.h"
#include "inject/tracer.h"
#include "trace/image.h"
#include "trace/install/other_entries.h"
#include "trace/install/patching.h"
#include "trace/install/permits.h"
#include "trace/install/region_mapping.h"
#include "trace/installed_agent.h"

#define TIMEOUT_MS 1000

struct addition {
    struct trace *trace;
    const struct modules *modules;
    const struct allocator *allocator; // NULL if `entries` are given
    const entry_list *entries;
};

static bool is_hooked(const struct manifest *manifest, const struct module *module)
{
    for (uint32_t i = 0; i < manifest->patch_count; i++)
        if (manifest->patches[i].steps && manifest->patches[i].address >= module->start &&
            manifest->patches[i].address < module->end)
            return true;
    return false;
}

// Call installed_agent_deinit() even on failure.
static bool read_agent(const struct trace *trace, struct installed_agent *installed, struct error *err)
{
    if (!installed_agent_read(installed, trace->access.process, &trace->access.memory, err))
        return false;
    if (!installed->counting || installed->image_base != trace->image_base)
        return error_set(err, "the agent is gone");
    patching_forget_unloaded(&trace->access, &installed->maps, installed->manifest);
    return true;
}

static void list_entries(const struct addition *addition, entry_list *entries)
{
    allocator_entries(addition->allocator, entries);
    mapping_entries(addition->allocator->module, entries);
}

// Where the agent keeps its record of the allocator's module; 0 if it has none.
static uint64_t find_record(const struct addition *addition, const struct agent_settings *settings,
                            struct agent_module *record)
{
    const struct trace *trace = addition->trace;
    for (uint32_t i = MIN(settings->module_count, trace->image_layout.module_count); i-- > 1;) {
        uint64_t address = trace->image_base + trace->image_layout.modules + i * sizeof *record;
        if (memory_read(&trace->access.memory, address, record, sizeof *record) && record->loaded &&
            record->shared.start == addition->allocator->module->start)
            return address;
    }
    return 0;
}

static void write_word(const struct trace *trace, uint64_t address, uint32_t value)
{
    memory_write(&trace->access.memory, address, &value, sizeof value);
}

static void tell_agent(const struct addition *addition, const struct agent_settings *settings)
{
    const struct trace *trace = addition->trace;
    const struct allocator_type *type = addition->allocator->type;
    struct agent_module record;
    uint64_t record_at = find_record(addition, settings, &record);
    if (!record_at || !record.awaited)
        trace->region.head->usage.shortages |= SHORTAGE_LATE_HOOKS;
    if (record_at && type->role == ROLE_REPLACEMENT)
        write_word(trace, record_at + offsetof(struct agent_module, allocator), 1);
    if (!type->needs_tls) {
        write_word(trace, CONFIG_AT(trace->image_base, settings.counting), COUNTING_ON);
        write_word(trace, STATE_AT(trace->image_base, counting), COUNTING_ON);
    }
}

static bool map_islands(const struct trace *trace, const struct image *image, struct stop *stop,
                        struct error *err)
{
    scoped_vec struct syscall_plan plan = {0};
    scoped_remote struct remote remote = {0};
    install_plan(&plan);
    return remote_begin(&remote, &trace->access, stop, permits_volunteer(stop), &plan, err) &&
           install_map_code(image, 0, &remote, err);
}

// The count comes last, so that the manifest is valid at every step.
static bool publish(const struct trace *trace, const struct image *image, const struct stop *stop,
                    struct error *err)
{
    const struct memory *memory = &trace->access.memory;
    const struct manifest *manifest = image->manifest;
    return (memory_write(memory, CONFIG_AT(image->base, hooks), image->hooks, sizeof image->hooks) &&
            thread_write_code(stop->threads.items, memory, image->base + offsetof(struct manifest, patches),
                              manifest->patches, manifest->patch_count * sizeof *manifest->patches) &&
            thread_write_code(stop->threads.items, memory,
                              image->base + offsetof(struct manifest, patch_count), &manifest->patch_count,
                              sizeof manifest->patch_count)) ||
           error_errno(err, "cannot write to pid %d", trace->access.process->pid);
}

// The target runs on correctly if we die after any step of this.
static bool attempt(void *context, struct error *err)
{
    const struct addition *addition = context;
    struct trace *trace = addition->trace;
    scoped_installed_agent struct installed_agent installed;
    scoped_vec entry_list entries = {0};
    SCOPED(image_deinit) struct image image = {0};
    if (addition->allocator)
        list_entries(addition, &entries);
    if (!read_agent(trace, &installed, err) ||
        !image_extend(&image, addition->modules, installed.manifest, &installed.agent_mappings,
                      addition->entries ?: &entries, err))
        return false;
    scoped_free struct manifest *added = xcalloc(1, sizeof *added);
    for (uint32_t i = 0; i < image.manifest->patch_count; i++)
        if (i >= installed.manifest->patch_count ||
            image.manifest->patches[i].address != installed.manifest->patches[i].address)
            added->patches[added->patch_count++] = image.manifest->patches[i];

    scoped_maps struct maps maps = {0};
    scoped_stop struct stop stop = {0};
    if (!stop_all(&stop, trace->access.process, err) || !maps_read(&maps, trace->access.process, err) ||
        !patching_check(&trace->access, &stop, &maps, added, err) ||
        !map_islands(trace, &image, &stop, err) || !publish(trace, &image, &stop, err))
        return false;
    if (addition->allocator)
        tell_agent(addition, &installed.settings);
    return patching_apply(&trace->access, &stop, added, err);
}

static bool was_refused(const struct trace *trace, const struct module *module)
{
    vec_each (refused, &trace->unhooked)
        if (*refused == module)
            return true;
    return false;
}

// It holds for a process that has ended too.
static bool is_unloaded(const struct trace *trace, const struct module *module)
{
    char byte;
    return !memory_read(&trace->access.memory, module->start, &byte, sizeof byte);
}

void late_hooks_add(struct trace *trace, const struct modules *modules, const allocator_list *allocators)
{
    scoped_installed_agent struct installed_agent installed;
    if (!read_agent(trace, &installed, ERROR_LOGGED))
        return;
    vec_each (allocator, allocators) {
        struct addition addition = {.trace = trace, .modules = modules, .allocator = allocator};
        struct error err;
        if (is_hooked(installed.manifest, allocator->module) || was_refused(trace, allocator->module))
            continue;
        log_line("hooking the allocator %s in %s", allocator->type->name, allocator->module->path);
        if ((stop_check_length(trace->access.process, &err) &&
             tracer_retry(attempt, &addition, TIMEOUT_MS, &err)) ||
            is_unloaded(trace, allocator->module))
            continue;
        progress_notice("pid %d has loaded an allocator that is not counted: %s", trace->access.process->pid,
                        err.cause);
        vec_push(&trace->unhooked, allocator->module);
    }
}

bool late_hooks_add_entries(struct trace *trace, const struct modules *modules, const entry_list *entries,
                            struct error *err)
{
    struct addition addition = {.trace = trace, .modules = modules, .entries = entries};
    return tracer_retry(attempt, &addition, TIMEOUT_MS, err);
}
