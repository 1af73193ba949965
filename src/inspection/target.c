#include "inspection/target.h"

#include "base/clock.h"

struct target *target_create(const struct target_type *type, pid_t pid, char *command)
{
    struct target *target = xcalloc(1, sizeof *target);
    target->type = type;
    target->snapshot =
        (struct snapshot){.pid = pid, .command = command, .rss_bytes = UNKNOWN, .vsz_bytes = UNKNOWN};
    target->began_ms = clock_now_ms();
    return target;
}

void target_destroy(struct target *target)
{
    while (target->slots.count) // the newest first: it may depend on older ones
        target_slot_clear(target, target->slots.items[target->slots.count - 1].type);
    vec_deinit(&target->slots);
    if (target->type->close)
        target->type->close(target);
    symbolizer_deinit(&target->symbolizer);
    modules_deinit(&target->modules);
    vec_deinit(&target->runtimes);
    notes_deinit(&target->caveats);
    snapshot_deinit(&target->snapshot);
    free(target);
}

bool target_can(const struct target *target, unsigned abilities)
{
    unsigned has = target->type->abilities ? target->type->abilities(target) : 0;
    return ((has | (snapshot_has_sites(&target->snapshot) ? TARGET_SITES : 0)) & abilities) == abilities;
}

bool target_refuse(const struct target *target, struct error *err)
{
    if (target->refusal.kind == ERROR_NONE)
        return error_set(err, "this process was not traced");
    *err = target->refusal;
    err->kind = ERROR_FAILED; // it is final, whatever it was then
    return false;
}

bool target_may_change(const struct target *target, struct error *err)
{
    return target_can(target, TARGET_INJECTABLE) || target_refuse(target, err);
}

bool target_callee(struct target *target, struct callee *callee, struct error *err)
{
    if (!target_may_change(target, err))
        return false;
    *callee = runtimes_callee(&target->modules, target->options->trace.ignore_seccomp);
    return true;
}

const struct runtime *target_runtime(const struct target *target)
{
    return target->runtimes.count ? target->runtimes.items[0] : NULL;
}

void target_sample(struct target *target)
{
    if (target->type->sample)
        target->type->sample(target);
}

void target_sample_managed_sites(struct target *target)
{
    struct stats *stats = &target->snapshot.stats;
    const struct runtime *runtime = target_runtime(target);
    if (!runtime || !runtime->add_sites || !(target->snapshot.tracing || runtime->control_sites))
        return;
    stats_unmerge(stats);
    stats_drop_managed(stats);
    runtime->add_sites(target, &stats->sites);
    stats_merge(stats);
}

bool target_is_running(const struct target *target)
{
    return target->type->is_running && target->type->is_running(target);
}

bool target_leave(struct target *target, struct error *err)
{
    target->left = true;
    return !target->type->leave || target->type->leave(target, err);
}

void *target_slot_find(const struct target *target, const struct slot_type *type)
{
    vec_each (slot, &target->slots)
        if (slot->type == type)
            return slot->value;
    return NULL;
}

void *target_slot(struct target *target, const struct slot_type *type)
{
    void *value = target_slot_find(target, type);
    if (value)
        return value;
    value = vec_push(&target->slots, (struct slot){type, xcalloc(1, type->size)})->value;
    if (type->init)
        type->init(value);
    return value;
}

void target_slot_clear(struct target *target, const struct slot_type *type)
{
    scoped_free void *value = target_slot_find(target, type);
    size_t kept = 0;
    vec_each (slot, &target->slots)
        if (slot->type != type)
            target->slots.items[kept++] = *slot;
    target->slots.count = kept;
    if (value && type->deinit)
        type->deinit(value);
}
