#include "trace/install/install.h"

#include "base/clock.h"
#include "base/log.h"
#include "inject/stop.h"
#include "inject/tracer.h"
#include "trace/allowance.h"
#include "trace/config.h"
#include "trace/image.h"
#include "trace/install/other_entries.h"
#include "trace/install/patching.h"
#include "trace/install/permits.h"
#include "trace/install/readable_pages.h"
#include "trace/install/region_mapping.h"
#include "trace/install/remove.h"
#include "trace/layout.h"
#include "trace/thread_records.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TIMEOUT_MS 2000
#define MOVE_OUT_MS 50
#define READ_WRITE (PROT_READ | PROT_WRITE)

struct install {
    struct trace *trace;
    const struct trace_options *options;
    entry_list entries, system_entries;
    struct image image;           // of a fresh install
    struct installed_agent inert; // or the idle agent that is reused
    const struct manifest *manifest;
    struct config_draft *config;
    struct readable_draft readable;
    struct syscall_plan plan;
    struct layout_needs needs;
    struct agent_size size;
};

static bool map_span(const struct image *image, const struct image_layout *layout, struct remote *remote,
                     struct error *err)
{
    if (!install_map_code(image, layout->size, remote, err))
        return false;
    struct remote_map data = {.address = image->base + IMAGE_CONFIG,
                              .size = layout->size - PAGE_BYTES_MAX - IMAGE_CONFIG,
                              .protection = READ_WRITE,
                              .flags = MAP_PRIVATE | MAP_FIXED,
                              .unlock = install_must_unlock(remote->access->process)};
    if (!remote_map(remote, &data, err))
        return false;
    // Its tables are sparse. We can do without this, so it is not risked under a filter that we cannot read.
    if (remote->seccomp.knowledge == SECCOMP_NONE || remote->seccomp.knowledge == SECCOMP_READ)
        remote_syscall(remote, SYSCALL(madvise, data.address, data.size, MADV_NOHUGEPAGE), NULL,
                       ERROR_LOGGED);
    return remote_syscall(
        remote, SYSCALL(madvise, image->base + IMAGE_STATE, layout->modules - IMAGE_STATE, MADV_WIPEONFORK),
        NULL, err);
}

static bool create_region(struct install *install, struct remote *remote, struct error *err)
{
    struct trace *trace = install->trace;
    struct agent_settings *settings = &install->config->head.settings;
    uint64_t family_address = 0;
    struct remote_file file;
    trace->family = install->options->follow_forks && settings->layout.for_family;
    if (!remote_file_create(remote, REGION_SUFFIX,
                            region_offset(&settings->layout, trace->family ? FAMILY_SLOTS : 1), &file, err))
        return false;
    region_file_close(&trace->region);
    bool ok = region_file_open(&trace->region, file.ours, region_offset(&settings->layout, 0),
                               &settings->layout, err) &&
              install_map_region(remote, &file, &settings->layout, &trace->region_address,
                                 trace->family ? &family_address : NULL, err);
    if (!ok && (errno == ENOMEM || errno == EAGAIN) && install->size.memory_limit > MEMORY_LIMIT_LEAST &&
        !install->inert.image_base) {
        // Trace with what fits.
        install->size.memory_limit = MAX(MEMORY_LIMIT_LEAST, install->size.memory_limit / 4);
        err->kind = ERROR_AGAIN;
    }
    settings->region = (struct region *)trace->region_address;
    settings->family = (struct family *)family_address;
    return remote_file_close(remote, &file, ok ? err : ERROR_LOGGED) && ok;
}

static void fill_region(const struct install *install)
{
    const struct region_file *region = &install->trace->region;
    const struct agent_settings *settings = &install->config->head.settings;
    volatile struct region *head = region->head;
    struct sampling sampling = install->options->sampling;
    head->control.depth = install->options->depth;
    head->control.sample_bytes = head->control.chosen_sample_bytes = sampling.bytes;
    head->control.automatic = sampling.automatic;
    head->control.filtered = sampling.bytes || sampling.automatic;
    head->usage.modules = settings->module_count;
    uint32_t thread_buffers = 0; // the threads of an agent that we wake keep theirs
    memory_read(&install->trace->access.memory, STATE_AT(install->trace->image_base, thread_buffer_count),
                &thread_buffers, sizeof thread_buffers);
    head->usage.thread_buffers = thread_buffers;
    region_write_budget(region, &(struct budget){.drawn = region->layout.fixed_bytes + REGION_BASE_BYTES,
                                                 .chosen_limit = install->options->memory_limit});
    region_grant(region, install->size.granted_bytes);
    scoped_free struct region_module *modules = xcalloc(settings->module_count, sizeof *modules);
    for (uint32_t i = 0; i < settings->module_count; i++)
        modules[i] = install->config->modules.items[i].shared;
    region_write(region, region->layout.modules, modules, settings->module_count * sizeof *modules);
}

// While it was idle the agent saw nothing being unmapped, and what its threads hold is of the old region.
static void clear_stale_state(const struct trace *trace)
{
    static const uint64_t zeros[KNOWN_PAGES];
    memory_write(&trace->access.memory, STATE_AT(trace->image_base, known_pages), zeros, sizeof zeros);
    thread_records_clear(&trace->access.memory, trace->image_base, offsetof(struct thread, spare_slot));
}

static bool switch_word(const struct trace *trace, uint64_t address, uint32_t value, struct error *err)
{
    return memory_write(&trace->access.memory, address, &value, sizeof value) ||
           error_errno(err, "cannot write to pid %d", trace->access.process->pid);
}

static bool map_all(struct install *install, struct stop *stop, struct error *err)
{
    scoped_remote struct remote remote = {0};
    struct agent_settings *settings = &install->config->head.settings;
    if (!remote_begin(&remote, &install->trace->access, stop, permits_volunteer(stop), &install->plan, err))
        return false;
    settings->permits =
        permits_find(stop, &remote.seccomp, install->trace->image_base, settings->layout.for_family);
    return (install->inert.image_base || map_span(&install->image, &settings->image, &remote, err)) &&
           create_region(install, &remote, err);
}

// Whether `thread` is past the entry of a mapping function, and has yet to make its system call.
static bool is_changing_mappings(const void *context, const struct stopped_thread *thread)
{
    const struct install *install = context;
    vec_each (entry, &install->system_entries)
        if (registers_pc(&thread->regs) > entry->address &&
            registers_pc(&thread->regs) < entry->address + entry->size &&
            !registers_in_syscall(&thread->regs))
            return true;
    return false;
}

static bool configure(struct install *install, const struct maps *maps, struct error *err)
{
    struct trace *trace = install->trace;
    const struct memory *memory = &trace->access.memory;
    struct agent_settings *settings = &install->config->head.settings;
    fill_region(install);
    if (!install->options->memory_limit)
        allowance_least_limits(trace->access.process, settings, trace->may_lock_all, settings->least_limits);
    if (install->inert.image_base)
        clear_stale_state(trace);
    if (!switch_word(trace, STATE_AT(trace->image_base, settled), 1, err))
        return false;
    return (readable_draft_write(&install->readable, maps, memory, trace->image_base,
                                 install->inert.image_base, settings) &&
            config_write(install->config, memory, trace->image_base)) ||
           error_errno(err, "cannot write to pid %d", trace->access.process->pid);
}

// The target runs on correctly if we die after any step of this.
static bool apply(void *context, struct error *err)
{
    struct install *install = context;
    struct trace *trace = install->trace;
    scoped_maps struct maps maps = {0};
    scoped_stop struct stop stop = {0};
    if (!stop_all(&stop, trace->access.process, err) ||
        !stop_move_out(&stop, is_changing_mappings, install, "a call that changes mappings", MOVE_OUT_MS,
                       err) ||
        !maps_read(&maps, trace->access.process, err) ||
        !patching_check(&trace->access, &stop, &maps, install->manifest, err) ||
        !map_all(install, &stop, err) || !configure(install, &maps, err))
        return false;
    log_line("agent configured");
    if (!patching_apply(&trace->access, &stop, install->manifest, err) ||
        !switch_word(trace, STATE_AT(trace->image_base, counting), install->config->head.settings.counting,
                     err))
        return false;
    log_line("counting");
    trace->shares_thread_pointers = stop_shares_thread_pointers(&stop);
    trace->pause_ns = stop_release(&stop);
    trace->image_layout = install->config->head.settings.image;
    return true;
}

static bool prepare(struct install *install, struct error *err)
{
    struct trace *trace = install->trace;
    struct process_stat stat = {0};
    process_stat(trace->access.process, &stat);
    install->config = config_create(trace->modules, &trace->allocators, trace->symbolizer->skip);
    trace->clock_base_ns = install->config->head.settings.clock_base_ns;
    install_plan(&install->plan);
    system_entries(trace->modules, &install->system_entries);
    readable_draft_init(&install->readable, trace->modules);
    install->needs = (struct layout_needs){.modules = (uint32_t)install->config->modules.count,
                                           .wrappers = (uint32_t)install->config->wrappers.count,
                                           .threads = (uint32_t)stat.threads,
                                           .page_groups = install->readable.group_count};
    bool ok = allowance_choose_size(&install->size, trace->modules, &install->needs,
                                    install->options->memory_limit, install->options->follow_forks, err);
    trace->may_lock_all = install->size.may_lock_all;
    return ok && stop_check_length(trace->access.process, err);
}

static void install_deinit(struct install *install)
{
    vec_deinit(&install->entries);
    vec_deinit(&install->system_entries);
    vec_deinit(&install->plan.calls);
    image_deinit(&install->image);
    installed_agent_deinit(&install->inert);
    readable_draft_deinit(&install->readable);
    config_destroy(install->config);
}

// The image depends on the target's mappings, so each attempt makes it anew.
static bool attempt_fresh(void *context, struct error *err)
{
    struct install *install = context;
    struct trace *trace = install->trace;
    bool for_family = install->options->follow_forks;
    struct image_layout image = layout_for_image(install->size.memory_limit, &install->needs, for_family);
    struct region_layout region =
        layout_for_region(install->size.memory_limit, image.module_count, for_family);
    config_set_layouts(install->config, &region, &image);
    image_deinit(&install->image);
    if (!image_build(&install->image, trace->modules, &install->entries, image.size, err))
        return false;
    snprintf(install->image.manifest->allocator, sizeof install->image.manifest->allocator, "%s",
             trace->allocators.items[0].type->name);
    memcpy(install->config->head.hooks, install->image.hooks, sizeof install->image.hooks);
    install->config->head.settings.script =
        image_add_reader(&install->image, trace->modules, &trace->scripts);
    memcpy(install->config->head.script_facts, trace->scripts.facts, sizeof trace->scripts.facts);
    install->config->head.settings.frame_pointers = trace->scripts.frame_pointers;
    install->manifest = install->image.manifest;
    trace->image_base = install->image.base;
    trace->region_address = 0;
    return apply(install, err);
}

bool install_fresh(struct trace *trace, const struct trace_options *options, struct error *err)
{
    SCOPED(install_deinit) struct install install = {.trace = trace, .options = options};
    vec_each (allocator, &trace->allocators)
        allocator_entries(allocator, &install.entries);
    system_entries(trace->modules, &install.entries);
    table_entries(&trace->scripts, trace->modules, &install.entries);
    vec_each (hook, &options->pool_hooks)
        if (!pool_hook_entries(hook, trace->modules, &install.entries, err) && !options->pools_optional)
            return false;
    if (!prepare(&install, err))
        return false;
    for (uint64_t deadline = clock_now_ms() + TIMEOUT_MS; !tracer_run(attempt_fresh, &install, err);
         clock_sleep_us(1000)) {
        enum removal removal = REMOVAL_NOTHING;
        if (!trace_remove(&trace->access, &removal, ERROR_LOGGED) || removal == REMOVAL_INERT ||
            err->kind != ERROR_AGAIN || clock_now_ms() > deadline)
            return false;
    }
    if (install.size.prepay)
        region_prepay(&trace->region);
    return true;
}

// A pointer that someone has hooked on top of our hook still leads to the agent, and is theirs to change.
// A library that came late may have been unloaded.
static void keep_restorable_patches(struct manifest *manifest, const struct memory *memory)
{
    uint32_t kept = 0;
    for (const struct patch *patch = manifest->patches; patch < manifest->patches + manifest->patch_count;
         patch++) {
        uint8_t bytes[PATCH_BYTES];
        if (memory_read(memory, patch->address, bytes, sizeof bytes) &&
            (patch->steps || memcmp(bytes, patch->original, sizeof bytes) == 0))
            manifest->patches[kept++] = *patch;
    }
    manifest->patch_count = kept;
}

bool install_over_inert(struct trace *trace, const struct trace_options *options, struct error *err)
{
    SCOPED(install_deinit) struct install install = {.trace = trace, .options = options};
    const struct memory *memory = &trace->access.memory;
    if (!installed_agent_read(&install.inert, trace->access.process, memory, err) || !prepare(&install, err))
        return false;
    // A thread that is still in a hook holds pointers into the old region, so the new one takes its place.
    const struct agent_settings *old = &install.inert.settings;
    keep_restorable_patches(install.inert.manifest, memory);
    install.manifest = install.inert.manifest;
    install.config->head.settings.script = old->script;
    install.config->head.settings.readable.bitmaps_used = old->readable.bitmaps_used;
    install.config->head.settings.stack_cache_generation = old->stack_cache_generation + 1;
    config_set_layouts(install.config, &old->layout, &old->image);
    install.config->head.settings.generation = old->generation + 1;
    trace->image_base = install.inert.image_base;
    trace->may_lack_hooks = true;
    trace->region_address =
        agent_mappings_at(&install.inert.agent_mappings, (uint64_t)old->region) ? (uint64_t)old->region : 0;
    if (!layout_is_valid(&old->layout, &old->image) || old->image.size != install.manifest->image_bytes ||
        !memory_read(memory, CONFIG_AT(trace->image_base, script_facts), install.config->head.script_facts,
                     sizeof install.config->head.script_facts) ||
        !memory_read(memory, CONFIG_AT(trace->image_base, hooks), install.config->head.hooks,
                     sizeof install.config->head.hooks))
        return error_set(err, "a thread of pid %d is still inside an earlier call of ours",
                         trace->access.process->pid) ||
               error_remedy(err, "try again later");
    // While it was idle the agent did not follow the loader, so its reader's interpreter may have gone.
    bool same_interpreter =
        old->script.next && old->script.interpreter == trace->scripts.interpreter &&
        memcmp(install.config->head.script_facts, trace->scripts.facts, SCRIPT_FACT_BYTES) == 0;
    install.config->head.settings.script.state = same_interpreter ? READER_ON : READER_OFF;
    install.config->head.settings.script.least_depth = trace->scripts.least_depth;
    return tracer_retry(apply, &install, TIMEOUT_MS, err);
}
