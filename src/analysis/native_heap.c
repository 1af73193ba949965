#include "analysis/native_heap.h"

#include "allocators/find.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/unseen_runtimes.h"

#include <string.h>

struct heap_scan_options native_walk_options(struct walk_terms terms)
{
    return (struct heap_scan_options){.never_stop = terms.never_stop, .swap_in = terms.swap_in};
}

// A malloc() that we do not know may only log or check its calls, and pass them on to libc's.
static bool may_forward(const struct allocator *allocator)
{
    struct module *module = allocator->module;
    return allocator->type->role == ROLE_UNKNOWN &&
           (module_imports(module, "dlsym") || module_imports(module, "dlvsym") ||
            module_imports(module, "__libc_malloc"));
}

// A static program with another allocator has glibc's too, if the other's functions have a prefix.
static bool is_linked_beside(struct target *target, const struct allocator *glibc)
{
    scoped_space struct space space = {0};
    SCOPED(heap_deinit) struct heap heap = {.reader = glibc->type->reader, .module = glibc->module};
    struct error err;
    return !space_open(&space, &target->modules, (struct space_options){.without_usage = true}, &err) ||
           heap_locate(&heap, &space, &err) || err.kind != ERROR_FAILED;
}

// glibc's heap is always tried, since it can be found in a stripped program.
static void list_heaps(struct target *target, const struct heap_scan_options *options, heap_set *set)
{
    bool partial = options->partial;
    scoped_vec allocator_list allocators = {0};
    runtimes_find_heaps(&target->modules, &allocators);
    const struct allocator *provider = allocators_malloc_provider(&allocators);
    struct allocator glibc = allocators_presume_glibc(&target->modules);
    if (!provider && allocators.count &&
        allocators.items->module == glibc.module) // a stripped static program
        provider = allocators.items;
    bool forwards = provider && may_forward(provider);
    bool glibc_serves = !provider || forwards || provider->module == glibc.module;
    bool has_glibc = false;
    vec_each (allocator, &allocators) {
        bool is_libc = allocator->module == glibc.module && allocator->type->role != ROLE_REPLACEMENT;
        has_glibc |= is_libc;
        if (is_libc && allocator->type->role == ROLE_UNKNOWN)
            heap_set_add(set, &glibc, !partial);
        else if (!may_forward(allocator))
            heap_set_add(set, allocator, !partial && (is_libc ? glibc_serves : allocator == provider));
    }
    if (!has_glibc && (!provider || forwards || (glibc_serves && is_linked_beside(target, &glibc))))
        heap_set_add(set, &glibc, !partial);
}

// A new string: "jemalloc in libjemalloc.so.2". An allocator that we do not know has no name of its own,
// and the libc of a static program may only be presumed.
static char *describe_allocator(const struct allocator *allocator)
{
    const char *name = allocator->type->name;
    bool is_unnamed =
        strcmp(name, "other") == 0 || (allocator->type->role == ROLE_LIBC && allocator->module->executable);
    return xasprintf("%s in %s", is_unnamed ? "the malloc" : name, text_basename(allocator->module->path));
}

static bool refuse_unreadable(const struct target *target, const struct allocator *allocator,
                              struct error *err)
{
    scoped_free char *name = describe_allocator(allocator);
    return error_set(err, "pid %d allocates with %s, whose heap cannot be walked", target->process.pid,
                     name) ||
           error_remedy(err, "`sites` shows what was allocated since the attach");
}

struct error_text native_describe_unread(const struct heap_member *member)
{
    struct error description;
    scoped_free char *name = describe_allocator(&member->allocator);
    error_set(&description, "the heap of %s was not read: %s", name, member->unread.cause);
    return error_text(&description);
}

static void add_scan_notes(const struct heap_scan *scan, bool partial, struct notes *notes)
{
    bool all_read = true;
    vec_each (member, &scan->members) {
        all_read &= heap_member_was_read(member);
        if (*member->heap.unknown_version && member->heap.areas.count) {
            notes->estimated = true;
            notes_add(notes,
                      "%s is a version that we do not know, so blocks in its caches may count as in use",
                      member->heap.unknown_version);
        }
        if (heap_member_was_read(member) || partial)
            continue;
        notes->incomplete = true;
        notes_add(notes, "%s", native_describe_unread(member).text);
    }
    if (all_read && !scan->heap.arenas.count)
        notes_add(notes, scan->lacks_memory ? "no heap is in what the core holds"
                                            : "the process has not used malloc");
    if (scan->heap.unfound_bytes) {
        notes->incomplete = true;
        notes_add(notes, "%s in blocks with a mapping of their own could not be found",
                  format_size((double)scan->heap.unfound_bytes).text);
    }
    if (scan->estimated) {
        notes->estimated = true;
        notes_add(notes, "the process was busy while its heap was read, so these figures are estimates");
    }
    if (scan->in_malloc) {
        notes->estimated = true;
        notes_add(notes,
                  "thread %d was inside the allocator, so blocks that it was moving may count as in use, or "
                  "as lost",
                  scan->in_malloc);
    }
    if (*scan->heap.tear && scan->live.memory->is_saved) {
        notes->incomplete = true;
        notes_add(notes, "the heap contradicts itself, so blocks are missing or miscounted: %s",
                  scan->heap.tear);
    }
    if (scan->mirrored)
        notes_add(notes, "its memory was copied while it ran, and the copy was scanned");
    if (scan->pause_ns)
        notes_add(notes, "the process was stopped for %s",
                  format_duration((double)scan->pause_ns / NS_PER_MS).text);
}

void native_note_unseen(const struct heap_scan *scan, struct notes *notes)
{
    notes->estimated |= scan->unseen != NULL;
    if (scan->unseen)
        notes_add(notes, "a block that seems lost may be held by %s", scan->unseen);
}

static bool check_has_malloc(const struct target *target, struct error *err)
{
    const struct runtime *runtime = runtime_without_malloc(&target->modules);
    if (!runtime)
        return true;
    const struct unseen_runtime *unseen = unseen_runtime_find(&target->modules);
    error_set(err, "pid %d has no malloc, whose blocks this report is about", target->process.pid);
    return unseen ? error_remedy(err, "%s; %s", unseen->invisible, unseen->remedy)
                  : error_remedy(err, "%s", runtime->heap_reports);
}

bool native_scan(struct target *target, struct heap_scan *scan, struct heap_scan_options options,
                 struct notes *notes, struct error *err)
{
    if (!target_can(target, TARGET_READABLE))
        return target_refuse(target, err);
    if (options.mode == HEAP_SCAN_SNAPSHOT && !target_can(target, TARGET_SAVED) &&
        !target_may_change(target, err))
        return false;
    options.ignore_seccomp = target->options->trace.ignore_seccomp;
    if (!modules_refresh(&target->modules, err) || !check_has_malloc(target, err))
        return false;
    if (!allocators_presume_glibc(&target->modules).module)
        return error_set(err, "cannot walk the heap of pid %d: %s", target->process.pid,
                         target_can(target, TARGET_SAVED) ? "its C library is unknown"
                                                          : "it is not a " CPU_NAME " program");
    list_heaps(target, &options, &scan->members);
    vec_each (member, &scan->members)
        if (member->required && !member->heap.reader)
            return refuse_unreadable(target, &member->allocator, err);
    if (!heap_scan_run(scan, &target->modules, &options, err))
        return false;
    add_scan_notes(scan, options.partial, notes);
    return true;
}

bool native_locate(struct target *target, struct heap_scan *scan, struct error *err)
{
    if (!target_can(target, TARGET_READABLE))
        return target_refuse(target, err);
    scan->space = &scan->live;
    if (!modules_refresh(&target->modules, err) ||
        !space_open(&scan->live, &target->modules, (struct space_options){0}, err))
        return false;
    if (allocators_presume_glibc(&target->modules).module)
        list_heaps(target, &(struct heap_scan_options){.partial = true}, &scan->members);
    return heap_set_locate_all(&scan->members, &scan->heap, &scan->live, err);
}

bool native_check_read(const struct heap_scan *scan, struct error *err)
{
    if (scan->space->missed_swap)
        return error_set(err, "some blocks are swapped out") ||
               error_remedy(err, "add `swapin` to bring them back");
    return heap_scan_check_alive(scan->space->modules, err);
}

static bool is_empty(const struct allocator *allocator, struct space *space)
{
    SCOPED(heap_deinit) struct heap heap = {.reader = allocator->type->reader, .module = allocator->module};
    return heap.reader && heap_locate(&heap, space, ERROR_LOGGED) && !heap.areas.count;
}

void native_allocators_in_use(struct target *target, allocator_list *allocators)
{
    scoped_vec allocator_list all = {0};
    scoped_space struct space space = {0};
    runtimes_find_allocators(&target->modules, &all);
    bool readable = all.count > 1 && space_open(&space, &target->modules,
                                                (struct space_options){.without_usage = true}, ERROR_LOGGED);
    vec_each (allocator, &all)
        if (allocator == all.items || !readable || !is_empty(allocator, &space))
            vec_push(allocators, *allocator);
}

bool native_block(const struct heap_scan *scan, uint64_t id, uint32_t *index, struct error *err)
{
    *index = blocks_find(&scan->heap.blocks, id);
    return *index != NO_BLOCK || error_set(err, "%#lx is in no block that is in use", id) ||
           error_remedy(err, "`instances TYPE` lists some that are");
}
