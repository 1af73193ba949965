#include "commands/native_heap.h"

#include "base/clock.h"
#include "base/units.h"

struct allocator native_other_allocator(const struct target *target, bool *replaces)
{
    scoped_vec allocator_list allocators = {0};
    allocators_find(&target->modules, &allocators);
    bool other = allocators.count && allocators.items[0].kind != ALLOCATOR_GLIBC &&
                 allocators.items[0].kind != ALLOCATOR_OTHER;
    *replaces = other && module_lookup(allocators.items[0].module, "malloc");
    return other ? allocators.items[0] : (struct allocator){0};
}

struct walk_terms walk_terms_of(const struct request *request)
{
    return (struct walk_terms){.never_stop = request_has(request, "nostop"),
                               .swap_in = request_has(request, "swapin")};
}

struct survey_options native_walk_options(struct walk_terms terms)
{
    return (struct survey_options){.never_stop = terms.never_stop, .swap_in = terms.swap_in};
}

bool walk_terms_check(const struct request *request, struct error *err)
{
    const struct object_source *source = objects_source(request->target, request_has(request, "native"));
    return !request_has(request, WALK_KEYWORDS) || source == objects_source(request->target, true) ||
           error_usage(
               err,
               "`nostop` and `swapin` are for the native heap, not for %s; add `native`, or leave them out",
               source->name);
}

static void remark_on(const struct survey *survey, struct remarks *remarks)
{
    if (!survey->heap.arenas.count)
        remarks_note(remarks, "the process has not used glibc's malloc");
    if (survey->heap.unfound_bytes) {
        remarks->incomplete = true;
        remarks_note(remarks, "%s in blocks with a mapping of their own could not be found",
                     format_size((double)survey->heap.unfound_bytes).text);
    }
    if (survey->estimated) {
        remarks->estimated = true;
        remarks_note(remarks, "the process was busy while its heap was read, so these figures are estimates");
    }
    if (survey->pause_ns)
        remarks_note(remarks, "the process was stopped for %s",
                     format_duration((double)survey->pause_ns / NS_PER_MS).text);
}

bool native_survey(struct target *target, struct survey *survey, struct survey_options options,
                   struct remarks *remarks, struct error *err)
{
    if (!target->readable)
        return error_set(err, "%s", target->refusal.message);
    bool replaces = false;
    struct allocator other = native_other_allocator(target, &replaces);
    if (replaces)
        return error_set(err,
                         "pid %d allocates with %s, and only glibc's heap can be walked; `sites` shows what "
                         "was allocated since the attach",
                         target->process.pid, other.name);
    if (options.mode == SURVEY_SNAPSHOT && !target_may_change(target, err))
        return false;
    options.ignore_seccomp = target->options->trace.ignore_seccomp;
    if (!survey_take(survey, &target->modules, &options, err))
        return false;
    if (other.name) {
        remarks->incomplete = true;
        remarks_note(remarks, "the blocks of %s are left out: only glibc's heap can be walked", other.name);
    }
    remark_on(survey, remarks);
    return true;
}

bool native_block(const struct survey *survey, uint64_t id, uint32_t *index, struct error *err)
{
    *index = blocks_find(&survey->heap.blocks, id);
    return *index != NO_BLOCK ||
           error_set(err, "%#lx is in no block that is in use; `instances TYPE` lists some that are", id);
}
