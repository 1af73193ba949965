#include "analysis/native_heap.h"

#include "allocators/find.h"
#include "base/clock.h"
#include "base/units.h"

struct allocator native_other_allocator(const struct target *target, bool *replaces)
{
    scoped_vec allocator_list allocators = {0};
    runtimes_find_allocators(&target->modules, &allocators);
    bool other = allocators.count && !allocators.items[0].type->reader &&
                 allocators.items[0].type->role != ROLE_UNKNOWN;
    *replaces = other && module_lookup(allocators.items[0].module, "malloc");
    return other ? allocators.items[0] : (struct allocator){0};
}

struct heap_scan_options native_walk_options(struct walk_terms terms)
{
    return (struct heap_scan_options){.never_stop = terms.never_stop, .swap_in = terms.swap_in};
}

static void remark_on(const struct heap_scan *scan, struct notes *notes)
{
    if (!scan->heap.arenas.count)
        notes_add(notes, "the process has not used glibc's malloc");
    if (scan->heap.unfound_bytes) {
        notes->incomplete = true;
        notes_add(notes, "%s in blocks with a mapping of their own could not be found",
                  format_size((double)scan->heap.unfound_bytes).text);
    }
    if (scan->estimated) {
        notes->estimated = true;
        notes_add(notes, "the process was busy while its heap was read, so these figures are estimates");
    }
    if (scan->pause_ns)
        notes_add(notes, "the process was stopped for %s",
                  format_duration((double)scan->pause_ns / NS_PER_MS).text);
}

bool native_scan(struct target *target, struct heap_scan *scan, struct heap_scan_options options,
                 struct notes *notes, struct error *err)
{
    if (!target_can(target, TARGET_READABLE))
        return target_refuse(target, err);
    bool replaces = false;
    struct allocator other = native_other_allocator(target, &replaces);
    if (replaces)
        return error_set(err, "pid %d allocates with %s, and only glibc's heap can be walked",
                         target->process.pid, other.type->name) ||
               error_remedy(err, "`sites` shows what was allocated since the attach");
    if (options.mode == HEAP_SCAN_SNAPSHOT && !target_may_change(target, err))
        return false;
    options.ignore_seccomp = target->options->trace.ignore_seccomp;
    if (!modules_refresh(&target->modules, err))
        return false;
    struct allocator glibc = allocators_presume_glibc(&target->modules);
    if (!glibc.module)
        return error_set(err, "cannot walk the heap of pid %d: it is not a " CPU_NAME " program",
                         target->process.pid);
    if (!heap_scan_run(scan, &glibc, &options, err))
        return false;
    if (other.type) {
        notes->incomplete = true;
        notes_add(notes, "the blocks of %s are left out: only glibc's heap can be walked", other.type->name);
    }
    remark_on(scan, notes);
    return true;
}

bool native_block(const struct heap_scan *scan, uint64_t id, uint32_t *index, struct error *err)
{
    *index = blocks_find(&scan->heap.blocks, id);
    return *index != NO_BLOCK || error_set(err, "%#lx is in no block that is in use", id) ||
           error_remedy(err, "`instances TYPE` lists some that are");
}
