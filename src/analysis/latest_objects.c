// The latest figures of each target's heap of objects.
#include "runtime/objects.h"

#include "base/clock.h"
#include "inspection/inspection.h"
#include "runtime/runtime.h"

#include <string.h>

static const struct extension keeper;

const struct object_source *objects_source(const struct target *target, bool native)
{
    if (!native && target->plugin && target->plugin->objects)
        return target->plugin->objects;
    if (target->live)
        registry_each (source, native_objects)
            return *source;
    return NULL;
}

struct object_stats *objects_latest(struct target *target)
{
    struct object_stats **slot = (struct object_stats **)target_slot(target, &keeper);
    if (!*slot) {
        *slot = xcalloc(1, sizeof **slot);
        (*slot)->totals = heap_totals_unknown();
    }
    return *slot;
}

bool objects_can_ask(const struct target *target)
{
    return (target->live || target->plugin) && !*target->snapshot.ended && !target->inspection->left;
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
    if (!target->live && !target->plugin)
        return error_set(err, "this recording has no %s: run `%s` while recording", part, part);
    if (!objects_can_ask(target))
        return error_set(err, "`%s` needs a running process, and pid %d is gone", part, target->snapshot.pid);
    return error_set(err, "there are no %s for %s; `sites` shows native allocations", part,
                     source ? source->name : "a process with no runtime that meminspect knows");
}

bool objects_renew_types(struct target *target, const struct types_request *request, struct error *err)
{
    const struct object_source *source = objects_source(target, false);
    struct object_stats *latest = objects_latest(target);
    if (!source || !source->types || !(objects_can_ask(target) || counted_parts(target) & HEAP_TYPES))
        return make_do(target, latest->types_generation, "types", err);
    struct type_list list = {0};
    struct types_request possible = *request;
    possible.collect &= objects_can_ask(target);
    if (!source->types(target, &possible, &list, err)) {
        type_list_deinit(&list);
        return false;
    }
    type_list_deinit(&latest->types);
    latest->types = list;
    latest->types.time_ms = clock_wall_ms();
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
        !(objects_can_ask(target) || counted_parts(target) & HEAP_BACKTRACES))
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

static void bound(struct heap_history *history)
{
    if (history->events.count <= HISTORY_EVENTS_MAX)
        return;
    size_t kept = HISTORY_EVENTS_MAX / 2, gone = history->events.count - kept;
    memmove(history->events.items, history->events.items + gone, kept * sizeof *history->events.items);
    history->events.count = kept;
    history->forgotten += gone;
}

void objects_poll_totals(struct target *target)
{
    const struct object_source *source = objects_source(target, false);
    if (!source || !source->poll || target->inspection->left)
        return;
    struct object_stats *latest = objects_latest(target);
    source->poll(target, &latest->totals, &latest->history);
    latest->polled = true;
    bound(&latest->history);
}

void objects_poll(struct target *target)
{
    objects_poll_totals(target);
    // A failure leaves the earlier figures, and shows when the user asks for new ones.
    unsigned parts = counted_parts(target);
    if (parts & HEAP_BACKTRACES)
        objects_renew_backtraces(target, &(struct error){0});
    if (parts & HEAP_TYPES)
        objects_renew_types(target, &(struct types_request){0}, &(struct error){0});
}

static void ticked(struct inspection *inspection)
{
    vec_each (target, &inspection->targets)
        objects_poll(*target);
}

static void forget(struct target *target)
{
    struct object_stats *latest = objects_latest(target);
    type_list_deinit(&latest->types);
    backtrace_list_deinit(&latest->backtraces);
    vec_deinit(&latest->history.events);
    free(latest);
    *target_slot(target, &keeper) = NULL;
}

static const struct extension keeper = {
    .order = OBJECTS_ORDER,
    .added = objects_poll,
    .ticked = ticked,
    .forget = forget,
};
REGISTER(extensions, keeper);
