#include "analysis/latest_objects.h"

#include "analysis/holders/holders.h"
#include "analysis/native_objects.h"
#include "base/clock.h"
#include "inspection/inspection.h"

#include <string.h>

static void init_stats(void *slot)
{
    ((struct object_stats *)slot)->totals = heap_totals_unknown();
}

static void deinit_stats(void *slot)
{
    struct object_stats *latest = slot;
    type_list_deinit(&latest->types);
    backtrace_list_deinit(&latest->backtraces);
    holder_list_deinit(&latest->holders);
    vec_deinit(&latest->history.events);
}

static const struct slot_type stats_slot = {
    .size = sizeof(struct object_stats), .init = init_stats, .deinit = deinit_stats};

const struct object_source *objects_source(const struct target *target, bool native)
{
    const struct runtime *runtime = target_runtime(target);
    const struct object_source *own = !native && runtime ? runtime->objects : NULL;
    if (own && (!own->can_read || own->can_read((struct modules *)&target->modules)))
        return own;
    return target_can(target, TARGET_LIVE) || target_can(target, TARGET_SAVED) ? &native_objects : NULL;
}

struct object_stats *objects_latest(struct target *target)
{
    return target_slot(target, &stats_slot);
}

static unsigned counted_parts(struct target *target)
{
    const struct object_source *source = objects_source(target, false);
    return source && source->counted && !target->inspection->left ? source->counted(target) : 0;
}

// For a part that cannot be renewed.
static bool make_do(const struct target *target, uint64_t generation, const char *part, struct error *err)
{
    const struct object_source *source = objects_source(target, false);
    if (generation)
        return true;
    if (target_can(target, TARGET_SAVED))
        return error_set(err, "a core file holds no %s", part);
    if (!target_can(target, TARGET_LIVE) && !target_runtime(target))
        return error_set(err, "this recording has no %s: run `%s` while recording", part, part);
    if (!target_can(target, TARGET_ASKABLE))
        return error_set(err, "`%s` needs a running process, and pid %d is gone", part, target->snapshot.pid);
    return error_set(err, "there are no %s for %s", part,
                     source ? source->name : "a process with no runtime that meminspect knows") ||
           error_remedy(err, "`sites` shows native allocations");
}

bool objects_renew_types(struct target *target, const struct types_request *request, struct error *err)
{
    const struct object_source *source = objects_source(target, false);
    struct object_stats *latest = objects_latest(target);
    if (!source || !source->types ||
        !(target_can(target, TARGET_ASKABLE) || counted_parts(target) & HEAP_TYPES))
        return make_do(target, latest->types_generation, "types", err);
    struct type_list list = {0};
    struct types_request possible = *request;
    possible.collect &= target_can(target, TARGET_ASKABLE);
    if (!source->types(target, &possible, &list, err)) {
        type_list_deinit(&list);
        return false;
    }
    type_list_deinit(&latest->types);
    latest->types = list;
    latest->types.time_ms = target_can(target, TARGET_SAVED) ? target->snapshot.time_ms : clock_wall_ms();
    latest->types_generation++;
    vec_each (extension, &target->inspection->extensions)
        if ((*extension)->censused)
            (*extension)->censused(target);
    return true;
}

bool objects_renew_backtraces(struct target *target, struct error *err)
{
    const struct object_source *source = objects_source(target, false);
    struct object_stats *latest = objects_latest(target);
    if (!source || !source->backtraces ||
        !(target_can(target, TARGET_ASKABLE) || counted_parts(target) & HEAP_BACKTRACES))
        return make_do(target, latest->backtraces_generation, "backtraces", err);
    struct backtrace_list list = {0};
    if (!source->backtraces(target, &list, err)) {
        backtrace_list_deinit(&list);
        return false;
    }
    backtrace_list_deinit(&latest->backtraces);
    latest->backtraces = list;
    latest->backtraces.time_ms = clock_wall_ms();
    latest->backtraces_generation++;
    return true;
}

void objects_set_holders(struct object_stats *latest, struct holder_list list)
{
    holder_list_deinit(&latest->holders);
    latest->holders = list;
    latest->holders_generation++;
}

bool objects_renew_holders(struct target *target, struct walk_terms terms, struct error *err)
{
    const struct object_source *source = objects_source(target, false);
    struct object_stats *latest = objects_latest(target);
    if (!source || !target_can(target, TARGET_ASKABLE))
        return make_do(target, latest->holders_generation, "holders", err);
    struct holder_list list = {0};
    if (!holders_read(&list, target, source, terms, err)) {
        holder_list_deinit(&list);
        return false;
    }
    objects_set_holders(latest, list);
    return true;
}

bool objects_holders_stop_nothing(const struct target *target)
{
    const struct object_source *source = objects_source(target, false);
    return source && source->reads_running && target_can(target, TARGET_ASKABLE);
}

static void bound(struct heap_history *history)
{
    if (history->events.count <= HISTORY_EVENTS_MAX)
        return;
    size_t kept = HISTORY_EVENTS_MAX / 2, gone = history->events.count - kept;
    memmove(history->events.items, history->events.items + gone, kept * sizeof *history->events.items);
    history->events.count = kept;
    history->forgotten += gone;
}

void objects_set_totals(struct object_stats *latest, const struct heap_totals *totals)
{
    if (checked_change(latest->totals.depth, totals->depth) > 0) {
        latest->depth_was_raised = true;
        latest->raised_from = latest->totals.depth;
    }
    latest->totals = *totals;
    latest->polled = true;
}

void objects_poll_totals(struct target *target)
{
    const struct object_source *source = objects_source(target, false);
    if (!source || !source->poll || target->inspection->left)
        return;
    struct object_stats *latest = objects_latest(target);
    struct heap_totals totals = latest->totals;
    source->poll(target, &totals, &latest->history);
    objects_set_totals(latest, &totals);
    bound(&latest->history);
}

void objects_poll(struct target *target)
{
    objects_poll_totals(target);
    // A failure leaves the earlier figures, and shows when the user asks for new ones.
    unsigned parts = counted_parts(target);
    if (parts & HEAP_BACKTRACES)
        objects_renew_backtraces(target, ERROR_LOGGED);
    if (parts & HEAP_TYPES)
        objects_renew_types(target, &(struct types_request){0}, ERROR_LOGGED);
}

static void ticked(struct inspection *inspection)
{
    vec_each (target, &inspection->targets)
        objects_poll(*target);
}

static const struct extension polling = {.stage = STAGE_OBJECTS, .added = objects_poll, .ticked = ticked};
REGISTER(extensions, polling);
