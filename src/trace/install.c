#include "trace/install.h"

#include "base/clock.h"
#include "inject/tracer.h"
#include "trace/config.h"
#include "trace/image.h"
#include "trace/layout.h"
#include "trace/patching.h"
#include "trace/remove.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATIENCE_MS 2000
#define READ_WRITE (PROT_READ | PROT_WRITE)

struct install {
    struct trace *trace;
    const struct trace_options *options;
    entry_list entries;
    struct image image;    // of a fresh install
    struct presence inert; // else what we reuse
    const struct manifest *manifest;
    struct agent_config *config;
    struct syscall_plan plan;
    uint64_t memory_limit;
};

void install_plan(struct syscall_plan *plan, bool follow_forks)
{
    remote_memory_plan(plan);
    vec_push(&plan->calls, SYSCALL(mmap, 0, PAGE_BYTES, READ_WRITE, MAP_SHARED, 1000));
    vec_push(&plan->calls, SYSCALL(madvise, 0, PAGE_BYTES, MADV_WIPEONFORK));
    vec_push(&plan->calls, SYSCALL(madvise, 0, PAGE_BYTES, MADV_DONTDUMP));
    vec_push(&plan->calls, SYSCALL(madvise, 0, PAGE_BYTES, MADV_DONTFORK));
    vec_push(&plan->calls, SYSCALL(futex, 0, FUTEX_CMP_REQUEUE_PRIVATE));
    vec_push(&plan->calls, SYSCALL(futex, 0, FUTEX_WAIT_PRIVATE, 1));
    if (follow_forks) {
        vec_push(&plan->calls, SYSCALL(getpid, 0));
        vec_push(&plan->calls, SYSCALL(remap_file_pages, 0, PAGE_BYTES, 0, 0, MAP_NONBLOCK));
    }
}

// After mlockall(MCL_FUTURE) our first mapping has been locked, if nothing else has.
static bool locks_memory(const struct process *process)
{
    scoped_free char *status = process_read_file(process, "status");
    return status_number(status, "VmLck") > 0;
}

bool install_map_region(struct remote *remote, const struct remote_file *file,
                        const struct region_layout *layout, uint64_t *address, uint64_t *family_address,
                        struct error *err)
{
    struct remote_map map = {.address = *address,
                             .size = layout->size,
                             .offset = region_offset(layout, 0),
                             .protection = READ_WRITE,
                             .flags = MAP_SHARED | (*address ? MAP_FIXED : 0),
                             .file = file,
                             .unlock = locks_memory(remote->access->process)};
    if (!remote_map(remote, &map, err) ||
        !remote_syscall(remote, SYSCALL(madvise, map.address, map.size, MADV_DONTDUMP), NULL, err))
        return false;
    *address = map.address;
    if (!family_address)
        return remote_syscall(remote, SYSCALL(madvise, map.address, map.size, MADV_DONTFORK), NULL, err);
    map.address = *family_address;
    map.flags = MAP_SHARED | (map.address ? MAP_FIXED : 0);
    map.size = sizeof(struct family);
    map.offset = 0;
    bool ok = remote_map(remote, &map, err);
    *family_address = map.address;
    return ok;
}

static bool map_code(const struct image *image, struct remote *remote, const struct remote_file *file,
                     struct error *err)
{
    if (pwrite(file->ours, image->file, image_file_bytes(image), 0) != (ssize_t)image_file_bytes(image))
        return error_errno(err, "cannot write the agent to a memfd");
    for (size_t i = 0; i <= image->islands.count; i++) {
        struct remote_map map = {.address = i ? image->islands.items[i - 1] : image->span,
                                 .size = i ? ISLAND_BYTES : SPAN_BYTES,
                                 .offset = i ? SPAN_CONFIG + (i - 1) * ISLAND_BYTES : 0,
                                 .protection = PROT_READ | PROT_EXEC,
                                 .flags = MAP_PRIVATE | MAP_FIXED_NOREPLACE,
                                 .file = file};
        if (!remote_map(remote, &map, err))
            return errno == EEXIST ? error_again(err, "the mappings of pid %d keep changing",
                                                 remote->access->process->pid)
                                   : false;
    }
    return true;
}

static bool map_span(const struct image *image, struct remote *remote, struct error *err)
{
    struct remote_file file;
    if (!remote_file_create(remote, CODE_SUFFIX, image_file_bytes(image), &file, err))
        return false;
    scoped_close int ours = file.ours;
    bool mapped = map_code(image, remote, &file, err);
    if (!remote_file_close(remote, &file, mapped ? err : &(struct error){0}) || !mapped)
        return false;
    struct remote_map data = {.address = image->span + SPAN_CONFIG,
                              .size = SPAN_BYTES - SPAN_CONFIG,
                              .protection = READ_WRITE,
                              .flags = MAP_PRIVATE | MAP_FIXED,
                              .unlock = locks_memory(remote->access->process)};
    return remote_map(remote, &data, err) &&
           remote_syscall(
               remote, SYSCALL(madvise, image->span + SPAN_STATE, SPAN_BYTES - SPAN_STATE, MADV_WIPEONFORK),
               NULL, err);
}

static bool create_region(struct install *install, struct remote *remote, struct error *err)
{
    struct trace *trace = install->trace;
    struct agent_settings *settings = &install->config->settings;
    uint64_t family_address = 0;
    struct remote_file file;
    settings->layout = layout_for(install->memory_limit);
    trace->family = install->options->follow_forks;
    if (!remote_file_create(remote, REGION_SUFFIX,
                            region_offset(&settings->layout, trace->family ? FAMILY_SEATS : 1), &file, err))
        return false;
    region_file_close(&trace->region);
    bool ok = region_file_open(&trace->region, file.ours, region_offset(&settings->layout, 0),
                               &settings->layout, err) &&
              install_map_region(remote, &file, &settings->layout, &trace->region_address,
                                 trace->family ? &family_address : NULL, err);
    if (!ok && (errno == ENOMEM || errno == EAGAIN) && install->memory_limit > MEMORY_LIMIT_MIN &&
        !install->inert.span) {
        install->memory_limit = MAX(MEMORY_LIMIT_MIN, install->memory_limit / 4); // trace with what fits
        err->kind = ERROR_AGAIN;
    }
    settings->region = (struct region *)trace->region_address;
    settings->family = (struct family *)family_address;
    return remote_file_close(remote, &file, ok ? err : &(struct error){0}) && ok;
}

static void fill_region(const struct install *install)
{
    const struct region_file *region = &install->trace->region;
    const struct agent_config *config = install->config;
    region->head->control.depth = install->options->depth;
    region->head->control.sample_bytes = install->options->sample_bytes;
    region->head->control.filtered = install->options->sample_bytes != 0;
    if (config->settings.script.next)
        region->head->usage.bytes = sizeof(struct region) - offsetof(struct region, names);
    region->head->usage.modules = config->settings.module_count;
    uint32_t lanes = 0; // the threads of an agent that we wake keep theirs
    memory_read(&install->trace->access.memory, STATE_AT(install->trace->span, thread_count), &lanes,
                sizeof lanes);
    region->head->usage.lanes = lanes;
    scoped_free struct region_module *modules = xcalloc(config->settings.module_count, sizeof *modules);
    for (uint32_t i = 0; i < config->settings.module_count; i++)
        modules[i] = config->modules[i].shared;
    region_write(region, offsetof(struct region, modules), modules,
                 config->settings.module_count * sizeof *modules);
}

// While it was idle the agent saw nothing being unmapped, and what its threads hold is of the old region.
static void clear_stale_state(const struct trace *trace)
{
    static const uint64_t zeros[KNOWN_PAGES];
    const struct memory *memory = &trace->access.memory;
    memory_write(memory, STATE_AT(trace->span, known_pages), zeros, sizeof zeros);
    for (uint32_t i = 1; i <= MIN(trace->region.head->usage.lanes, REGION_LANES_MAX); i++) {
        uint64_t thread = STATE_AT(trace->span, threads) + i * sizeof(struct thread);
        memory_write(memory, thread + offsetof(struct thread, spare_slot), zeros, sizeof *zeros);
        memory_write(memory, thread + offsetof(struct thread, unreported_bytes), zeros, sizeof *zeros);
    }
}

static bool switch_word(const struct trace *trace, uint64_t address, uint32_t value, struct error *err)
{
    return memory_write(&trace->access.memory, address, &value, sizeof value) ||
           error_errno(err, "cannot write to pid %d", trace->access.process->pid);
}

static bool map_all(struct install *install, struct stop *stop, struct error *err)
{
    scoped_remote struct remote remote = {0};
    return remote_begin(&remote, &install->trace->access, stop, patching_volunteer(stop), &install->plan,
                        err) &&
           (install->inert.span || map_span(&install->image, &remote, err)) &&
           create_region(install, &remote, err);
}

// The target runs on correctly if we die after any step of this.
static bool apply(void *context, struct error *err)
{
    struct install *install = context;
    struct trace *trace = install->trace;
    scoped_maps struct maps maps = {0};
    scoped_stop struct stop stop = {0};
    if (!maps_read(&maps, trace->access.process, err) || !stop_all(&stop, trace->access.process, err) ||
        !patching_check(&trace->access, &stop, &maps, install->manifest, err) ||
        !map_all(install, &stop, err))
        return false;
    fill_region(install);
    if (install->inert.span)
        clear_stale_state(trace);
    vec_each (thread, &stop.threads)
        if (thread->tid == trace->access.process->pid)
            install->config->settings.main_thread_pointer = thread->regs.fs_base;
    if (!switch_word(trace, STATE_AT(trace->span, settled), 1, err))
        return false;
    if (!config_write(install->config, &trace->access.memory, trace->span))
        return error_errno(err, "cannot write to pid %d", trace->access.process->pid);
    tracer_step("agent configured");
    if (!patching_apply(&trace->access, &stop, install->manifest, err) ||
        !switch_word(trace, STATE_AT(trace->span, counting), install->config->settings.counting, err))
        return false;
    tracer_step("counting");
    trace->shares_thread_pointers = stop_shares_thread_pointers(&stop);
    trace->pause_ns = stop_release(&stop);
    return true;
}

static bool prepare(struct install *install, struct error *err)
{
    struct trace *trace = install->trace;
    install->config = config_create(trace->modules, &trace->allocators, trace->namer->skip);
    install->memory_limit = install->options->memory_limit ?: layout_default_limit(trace->access.process);
    trace->clock_base_ns = install->config->settings.clock_base_ns;
    install_plan(&install->plan, install->options->follow_forks);
    if (install->memory_limit < MEMORY_LIMIT_MIN)
        return error_set(
            err,
            "pid %d is too near its memory or address-space limit for the %lu MiB that the agent needs; "
            "raise that limit, or insist with --memory-limit",
            trace->access.process->pid, MEMORY_LIMIT_MIN / MIB);
    stop_await_transfers(trace->access.process);
    return true;
}

static void install_deinit(struct install *install)
{
    vec_deinit(&install->entries);
    vec_deinit(&install->plan.calls);
    image_deinit(&install->image);
    presence_deinit(&install->inert);
    free(install->config);
}

// The image depends on the target's mappings, so each attempt makes it anew.
static bool attempt_fresh(void *context, struct error *err)
{
    struct install *install = context;
    struct trace *trace = install->trace;
    image_deinit(&install->image);
    if (!image_build(&install->image, trace->modules, &install->entries, err))
        return false;
    snprintf(install->image.manifest->allocator, sizeof install->image.manifest->allocator, "%s",
             trace->allocators.items[0].name);
    memcpy(install->config->hooks, install->image.hooks, sizeof install->image.hooks);
    install->config->settings.script = image_add_reader(&install->image, trace->modules, &trace->scripts);
    memcpy(install->config->script_facts, trace->scripts.facts, sizeof trace->scripts.facts);
    install->manifest = install->image.manifest;
    trace->span = install->image.span;
    trace->region_address = 0;
    return apply(install, err);
}

bool install_fresh(struct trace *trace, const struct trace_options *options, struct error *err)
{
    SCOPED(install_deinit) struct install install = {.trace = trace, .options = options};
    vec_each (allocator, &trace->allocators)
        allocator_entries(allocator, &install.entries);
    system_entries(trace->modules, trace->scripts.reader != NULL, &install.entries);
    table_entries(&trace->scripts, trace->modules, &install.entries);
    vec_each (hook, &options->pool_hooks)
        if (!pool_hook_entries(hook, trace->modules, &install.entries, err) && !options->pools_optional)
            return false;
    if (!prepare(&install, err))
        return false;
    for (uint64_t deadline = clock_now_ms() + PATIENCE_MS; !tracer_run(attempt_fresh, &install, err);
         clock_sleep_us(1000)) {
        enum removal removal = REMOVAL_NOTHING;
        if (!trace_remove(&trace->access, &removal, &(struct error){0}) || removal == REMOVAL_INERT ||
            err->kind != ERROR_AGAIN || clock_now_ms() > deadline)
            return false;
    }
    return true;
}

// A pointer that someone has hooked on top of ours still leads to the agent, and is theirs to change.
static void leave_hooked_pointers(struct manifest *manifest, const struct memory *memory)
{
    uint32_t kept = 0;
    for (const struct patch *patch = manifest->patches; patch < manifest->patches + manifest->patch_count;
         patch++) {
        uint8_t bytes[PATCH_BYTES];
        if (patch->steps || (memory_read(memory, patch->address, bytes, sizeof bytes) &&
                             memcmp(bytes, patch->original, sizeof bytes) == 0))
            manifest->patches[kept++] = *patch;
    }
    manifest->patch_count = kept;
}

bool install_over_inert(struct trace *trace, const struct trace_options *options, struct error *err)
{
    SCOPED(install_deinit) struct install install = {.trace = trace, .options = options};
    const struct memory *memory = &trace->access.memory;
    if (!presence_read(&install.inert, trace->access.process, memory, err) || !prepare(&install, err))
        return false;
    // A thread that is still in a hook holds pointers into the old region, so the new one takes its place.
    const struct agent_settings *old = &install.inert.settings;
    leave_hooked_pointers(install.inert.manifest, memory);
    install.manifest = install.inert.manifest;
    install.config->settings.script = old->script;
    install.memory_limit = layout_limit(&old->layout);
    install.config->settings.generation = old->generation + 1;
    trace->span = install.inert.span;
    trace->region_address =
        pieces_at(&install.inert.pieces, (uint64_t)old->region) ? (uint64_t)old->region : 0;
    if (!install.memory_limit ||
        !memory_read(memory, CONFIG_AT(trace->span, script_facts), install.config->script_facts,
                     sizeof install.config->script_facts) ||
        !memory_read(memory, CONFIG_AT(trace->span, hooks), install.config->hooks,
                     sizeof install.config->hooks))
        return error_set(err, "a thread of pid %d is still inside an earlier call of ours; try again later",
                         trace->access.process->pid);
    return tracer_retry(apply, &install, PATIENCE_MS, err);
}
