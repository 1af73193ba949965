#include "inspection/core_target.h"

#include "base/text.h"
#include "base/units.h"
#include "corefile/core.h"

#include <string.h>

#define WHY_BLANK "gcore wrote zeros, as it does after a guard region; a core from the kernel has it"
#define NAMED_MAX 3 // of the things that a note lists

static unsigned abilities(const struct target *target)
{
    (void)target;
    return TARGET_READABLE | TARGET_SAVED | TARGET_ASKABLE;
}

// A runtime that keeps a profile of its own has left it in the core.
static const struct target_type core_type = {
    .description = "a core file", .abilities = abilities, .sample = target_sample_managed_sites};

static void describe_filtered(const struct core *core, struct notes *lacks)
{
    scoped_free char *names = NULL;
    uint64_t bytes = 0;
    bool anonymous = false;
    vec_each (range, &core->gaps.filtered) {
        const struct mapping *mapping = maps_find(&core->maps, range->start);
        size_t index = (size_t)(range - core->gaps.filtered.items);
        bytes += range_bytes(*range);
        anonymous |= !mapping->inode;
        if (index < NAMED_MAX)
            text_append(&names, "%s%s at %#lx", index ? ", " : "",
                        *mapping->path ? mapping->path : "anonymous memory", range->start);
    }
    if (core->gaps.filtered.count > NAMED_MAX)
        text_append(&names, " and %zu more", core->gaps.filtered.count - NAMED_MAX);
    notes_add(lacks, "the core is missing %s that coredump_filter or MADV_DONTDUMP left out%s: %s",
              format_size((double)bytes).text, anonymous ? ", unless it was never written" : "", names);
}

static void describe_gaps(const struct core *core, struct notes *lacks)
{
    const struct core_gaps *gaps = &core->gaps;
    if (gaps->cut_bytes)
        notes_add(lacks, "the core is cut short, as by `ulimit -c` or a full disk: %s of its %s is missing%s",
                  format_size((double)gaps->cut_bytes).text,
                  format_size((double)gaps->cut_bytes + (double)core->info.st_size).text,
                  core->files.count ? "" : ", with the notes that list its threads and files");
    if (gaps->no_private)
        notes_add(lacks, "the core is missing the heap, the stacks and all other private memory: "
                         "coredump_filter lacked 0x1");
    if (gaps->no_headers)
        notes_add(lacks, "the core is missing the build IDs of its program and libraries, so no file can be "
                         "matched: coredump_filter lacked 0x10");
    if (gaps->filtered.count && !gaps->no_private)
        describe_filtered(core, lacks);
    if (gaps->unrecorded_at)
        notes_add(lacks,
                  "the core is missing the memory at %#lx, which the program refers to: unless it was "
                  "unmapped, gcore left it out for MADV_DONTDUMP",
                  gaps->unrecorded_at);
    if (gaps->blank_stack_of)
        notes_add(lacks, "the core is missing the stack of thread %d: " WHY_BLANK, gaps->blank_stack_of);
    else if (gaps->blank_ended_stack)
        notes_add(lacks, "the core is missing the stack of a thread that has ended: " WHY_BLANK);
    if (!core->files.count && !gaps->cut_bytes)
        notes_add(lacks, "the core is missing its list of mapped files, so no program or library is known");
}

static void describe_missing_files(struct modules *modules, struct notes *lacks)
{
    scoped_free char *names = NULL;
    size_t count = 0;
    vec_each (module, &modules->loaded) {
        if (module_file(*module) || (*module)->start == modules->vdso_base || ++count > NAMED_MAX)
            continue;
        scoped_free char *id = module_build_id_text(*module);
        text_append(&names, "%s%s (%s%s)", count > 1 ? ", " : "", (*module)->path,
                    *id ? "build ID " : "no build ID", id);
        if ((*module)->mismatched)
            text_append(&names, ", which the file found does not match");
    }
    if (count > NAMED_MAX)
        text_append(&names, " and %zu more", count - NAMED_MAX);
    if (count)
        notes_add(lacks, "names, stacks and types may be missing without %s; give --sysroot or --debug-dir",
                  names);
}

static void identify(struct target *target)
{
    struct snapshot *snapshot = &target->snapshot;
    scoped_vec allocator_list allocators = {0};
    scoped_vec runtime_list runtimes = {0};
    runtimes_find_allocators(&target->modules, &allocators);
    runtimes_detect(&target->modules, &runtimes);
    snprintf(snapshot->allocator, sizeof snapshot->allocator, "%s",
             allocators.count ? allocators.items[0].type->name : "");
    snprintf(snapshot->runtime, sizeof snapshot->runtime, "%s",
             runtimes.count ? runtimes.items[0]->name : "");
    vec_each (runtime, &runtimes)
        if ((*runtime)->only_reads)
            vec_push(&target->runtimes, *runtime);
        else
            notes_add(&target->caveats,
                      "a core shows only the native heap of %s: its objects need a running process",
                      (*runtime)->name);
}

struct target *core_target_add(struct inspection *inspection, const char *path, struct error *err)
{
    struct target *target = target_create(&core_type, 0, NULL);
    struct snapshot *snapshot = &target->snapshot;
    if (!core_open(&target->modules, path, err)) {
        target_destroy(target);
        return NULL;
    }
    const struct core *core = core_of(&target->modules.memory);
    target->process = core->process;
    target->symbolizer.skip = inspection->options.skip;
    snapshot->pid = core->process.pid;
    snapshot->command = xstrdup(*core->command ? core->command : core->name);
    snapshot->time_ms = core->info.st_mtim.tv_sec * 1000 + core->info.st_mtim.tv_nsec / 1000000;
    if (core->signal)
        snapshot_set_killed(snapshot, core->signal);
    error_set(&target->refusal,
              "a core file holds memory, but no record of allocations and no process to change");
    error_remedy(&target->refusal, "`rss`, `heap`, `types`, `leaks` and `threads` work on it");
    describe_gaps(core, &target->caveats);
    describe_missing_files(&target->modules, &target->caveats);
    target->caveats.incomplete = target->caveats.lines.count > 0;
    identify(target);
    inspection_add(inspection, target);
    return target;
}
