// Follows the libraries that a traced process loads, and hooks the allocators among them. The agent holds the
// loading thread until we have done so (agent/hooks/loader.c).
#include "base/pause.h"
#include "inspection/inspection.h"
#include "trace/install/late_hooks.h"

static bool can_hook(const struct target *target)
{
    return target->trace && target->snapshot.tracing && target_can(target, TARGET_INJECTABLE);
}

static void follow_loads(struct target *target)
{
    struct trace *trace = target->trace;
    volatile struct region *head = trace->region.head;
    uint32_t allocator_loads = head->usage.allocator_loads, loads = head->usage.loads;
    head->control.hook_wait_ms = (uint32_t)(pause_limit_ms() / 2); // the stop may take the other half
    // The search reads every module's symbols, so a child is searched only when its agent asks.
    if (allocator_loads == head->control.allocator_loads_seen &&
        (target->family_root || (loads == trace->loads_seen && !trace->may_lack_hooks)))
        return;
    scoped_vec allocator_list allocators = {0};
    if (modules_refresh(&target->modules, ERROR_LOGGED)) {
        runtimes_find_allocators(&target->modules, &allocators);
        late_hooks_add(trace, &target->modules, &allocators);
    }
    trace->loads_seen = loads;
    trace->may_lack_hooks = false;
    head->control.allocator_loads_seen = allocator_loads;
}

static void added(struct target *target)
{
    if (can_hook(target))
        follow_loads(target);
}

static void follow_all(struct inspection *inspection)
{
    vec_each (target, &inspection->targets)
        added(*target);
}

// An agent that is kept must not wait for us.
static void leave(struct target *target)
{
    if (can_hook(target))
        target->trace->region.head->control.hook_wait_ms = 0;
}

static const struct extension late_allocators = {
    .stage = STAGE_TARGETS,
    .discover = follow_all,
    .added = added,
    .waiting = follow_all,
    .leave = leave,
};
REGISTER(extensions, late_allocators);
