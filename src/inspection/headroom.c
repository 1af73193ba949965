// Keeps what the agents hold in step with the memory that their processes have left. An agent stays within
// its grant by itself; this lowers and raises the grants, and takes back what is held beyond them.
#include "inspection/headroom.h"

#include "base/clock.h"
#include "base/progress.h"
#include "base/units.h"
#include "inject/blocked.h"
#include "inspection/live_target.h"
#include "trace/allowance.h"
#include "trace/lifecycle/thinning.h"

// We check again before a process could fill a quarter of its headroom, at the speed at which pages are
// touched.
#define FILL_BYTES_A_MS (2 * MIB)
#define CHECK_MIN_MS 25
#define CHECK_MAX_MS 1000
#define RETRY_MS 1000
#define RETRY_MAX_MS 60000
#define REST_FACTOR 10 // after thinning, the process runs for this many times as long as it was stopped
#define THINNING_MIN_BYTES (256 * KIB) // less is not worth a stop
#define FILLED_MIN_BYTES (4 * MIB)

// The memory budget of one attached target, on which its followed children draw too. It lives in the target's
// slot.
struct pool {
    uint64_t next_check_ms, next_thinning_ms;
    uint64_t thinning_ms,
        backoff_ms; // time spent thinning in this check; the wait after a thinning that freed nothing
    bool warned;
    uint64_t cgroup_id;
    uint64_t held_bytes; // on the target's account
};

static const struct slot_type pool_slot = {.size = sizeof(struct pool)};

static struct pool *pool_of(struct target *target)
{
    return target_slot_find(target, &pool_slot);
}

static void list_members(struct target *root, target_list *running, target_list *ended)
{
    vec_each (target, &root->inspection->targets)
        if ((*target == root || (*target)->family_root == root) && (*target)->trace &&
            !(*target)->trace->released)
            vec_push((*target)->snapshot.tracing ? running : ended, *target);
}

struct neighbours {
    uint64_t held_bytes;
    size_t running; // pools that may draw more
};

// The pools in one cgroup, but for that of `root`, which may be NULL.
static struct neighbours find_neighbours(const struct inspection *inspection, uint64_t cgroup_id,
                                         const struct target *root)
{
    struct neighbours neighbours = {0};
    vec_each (target, &inspection->targets) {
        const struct pool *pool = *target == root ? NULL : pool_of(*target);
        if (pool && pool->cgroup_id == cgroup_id) {
            neighbours.held_bytes += pool->held_bytes;
            neighbours.running += (*target)->snapshot.tracing;
        }
    }
    return neighbours;
}

static uint64_t held_by(const struct region_file *region)
{
    struct budget budget = region_read_budget(region);
    return region->prepaid ? 0 : budget.drawn - MIN(budget.drawn, budget.returned);
}

static void thin(struct target *target, uint64_t goal_bytes, struct pool *pool)
{
    struct error err;
    uint64_t began_ms = clock_now_ms(), before = region_resident_bytes(&target->trace->region);
    if (!target->lock.held || began_ms < pool->next_thinning_ms)
        return;
    if (!thinning_run(target->trace, goal_bytes, &err) && !pool->warned && target_is_running(target)) {
        progress_notice("the agent keeps its memory for now: %s", error_text(&err).text);
        pool->warned = true;
    }
    bool helped = region_resident_bytes(&target->trace->region) + THINNING_MIN_BYTES / 2 <= before;
    pool->backoff_ms = helped ? 0 : MIN(MAX(2 * pool->backoff_ms, RETRY_MS), RETRY_MAX_MS);
    pool->thinning_ms += clock_now_ms() - began_ms + 1;
}

static void rest_after_thinning(struct pool *pool)
{
    if (pool->thinning_ms)
        pool->next_thinning_ms = clock_now_ms() + MAX(pool->thinning_ms * REST_FACTOR, pool->backoff_ms);
    pool->thinning_ms = 0;
}

// `cause` and `limit` make "pid N came so near its memory limit".
static void withdraw(struct target *target, const char *cause, const char *limit)
{
    struct error err;
    if (!target->lock.held || !target_is_running(target))
        return;
    if (!live_target_withdraw(target, &err)) {
        progress_notice("%s", error_text(&err).text);
        return;
    }
    thinning_release(target->trace);
    error_set(&target->refusal, "pid %d %s %s limit that we took the agent out", target->process.pid, cause,
              limit);
    progress_notice("%s; the figures stand as they were", error_text(&target->refusal).text);
}

static uint64_t check_interval_ms(uint64_t room_bytes)
{
    return MIN(MAX(room_bytes / 4 / FILL_BYTES_A_MS, CHECK_MIN_MS), CHECK_MAX_MS);
}

// Gives the address space that is left.
static uint64_t check_member(struct target *target, struct pool *pool, bool chosen)
{
    const struct trace *trace = target->trace;
    uint64_t agent_bytes = trace->image_layout.size + trace->region.layout.size;
    struct address_room room = allowance_address_room(&target->process, trace->may_lock_all, agent_bytes);
    if (room.bytes < agent_bytes && !chosen)
        withdraw(target, "came so near its", allowance_limit_name(room.limit));
    else if (trace->may_lock_all || (uint64_t)target->snapshot.agent_bytes > agent_bytes / 2)
        if (!trace->region.prepaid &&
            region_resident_bytes(&trace->region) > region_held_bytes(&trace->region) + FILLED_MIN_BYTES)
            thin(target, UINT64_MAX, pool);
    return room.bytes;
}

static void take_back(const target_list *running, struct pool *pool, uint64_t allowed)
{
    uint64_t goal = allowed / 4 / running->count;
    vec_each (target, running)
        if ((*target)->snapshot.tracing &&
            thinning_table_bytes((*target)->trace) > MAX(2 * goal, THINNING_MIN_BYTES))
            thin(*target, goal, pool);
}

// Gives the milliseconds until the next check.
static uint64_t follow(struct target *root)
{
    struct pool *pool = pool_of(root);
    const struct region_file *region = &root->trace->region;
    scoped_vec target_list running = {0}, ended = {0};
    list_members(root, &running, &ended);
    struct memory_limit limit =
        running.count ? limits_memory(&running.items[0]->process) : limits_own_memory();
    pool->cgroup_id = running.count ? limit.id : pool->cgroup_id;
    pool->held_bytes = held_by(region);
    if (running.count)
        region_set_most_bytes(region, limit.lowest_bytes);
    struct neighbours neighbours = find_neighbours(root->inspection, pool->cgroup_id, root);
    uint64_t chosen = region_read_budget(region).chosen_limit, others = neighbours.held_bytes;
    uint64_t allowed = allowance_bytes(&limit, pool->held_bytes + others, chosen, region->in_family);
    allowed -= chosen && !root->options->family ? 0 : MIN(allowed, others);

    // The pages of a process that has ended are still charged to its cgroup.
    for (size_t i = 0; i < ended.count && (running.count || others) && held_by(region) > allowed / 4; i++)
        thinning_release(ended.items[i]->trace);
    if (running.count && held_by(region) > allowed + allowed / 4)
        take_back(&running, pool, allowed);
    uint64_t room = limit.headroom_bytes;
    vec_each (target, &running) {
        uint64_t address_room = check_member(*target, pool, chosen);
        room = MIN(room, address_room);
        if (!chosen && limit.headroom_bytes < held_by(region) &&
            limits_memory(&(*target)->process).headroom_bytes < held_by(region))
            withdraw(*target, "came so near its", "memory");
    }
    rest_after_thinning(pool);
    pool->held_bytes = held_by(region);
    // All the workers of a family may draw at once, so each gets a share of what is left.
    uint64_t spare = allowed - MIN(allowed, pool->held_bytes);
    if (!region->prepaid)
        region_grant(region,
                     root->options->family ? allowed - spare + spare / (neighbours.running + 1) : allowed);
    return running.count && !region->prepaid ? check_interval_ms(room) : CHECK_MAX_MS;
}

bool headroom_admits(const struct inspection *inspection, const struct process *process, struct error *err)
{
    struct memory_limit limit = limits_memory(process);
    struct neighbours neighbours = find_neighbours(inspection, limit.id, NULL);
    uint64_t allowed =
        allowance_bytes(&limit, neighbours.held_bytes, inspection->options.trace.memory_limit, true);
    uint64_t taken = MAX(neighbours.held_bytes, neighbours.running * MEMORY_LIMIT_LEAST);
    return taken + MEMORY_LIMIT_LEAST <= allowed ||
           error_set(err, "the agents in its family have taken their budget of %s",
                     format_size((double)allowed).text) ||
           error_remedy(err, "attach to pid %d alone, or give a higher --memory-limit", process->pid);
}

// A child of vfork shares the agent, and cannot be stopped with its parent. It is about to run another
// program.
static bool awaits_vfork_child(const struct target *target)
{
    scoped_vec pid_list tids = {0};
    bool is_cloning = false;
    process_threads(&target->process, &tids);
    vec_each (tid, &tids) {
        struct blocked_call call;
        if (!thread_blocked_call(&target->process, *tid, &call))
            continue;
        if (call.address - target->trace->image_base < IMAGE_CONFIG) // the thread that waits is its own
            return false;
        is_cloning |= syscall_makes_child(call.syscall.number);
    }
    return is_cloning;
}

// A thread waits for the answer: see agent/hooks/limits.h.
static void heed_lowering(struct target *target)
{
    uint32_t lowering =
        target->trace && target->snapshot.tracing ? target->trace->region.head->usage.lowering : 0;
    if (!lowering)
        return;
    pid_t pid = LOWERING_PID(lowering);
    if ((!pid || pid == process_inner_pid(&target->process)) && !awaits_vfork_child(target))
        withdraw(target, "set itself such a low", allowance_limit_name(LOWERING_LIMIT(lowering)));
    if (target->snapshot.tracing)
        target->trace->region.head->usage.lowering = 0;
}

static void follow_if_due(struct inspection *inspection)
{
    vec_each (target, &inspection->targets) {
        heed_lowering(*target);
        struct pool *pool = pool_of(*target);
        if (pool && clock_now_ms() >= pool->next_check_ms)
            pool->next_check_ms = clock_now_ms() + follow(*target);
        if (pool)
            inspection_wake_at(inspection, pool->next_check_ms);
    }
}

static void added(struct target *target)
{
    if (!target->trace || target->family_root)
        return;
    target_slot(target, &pool_slot);
    follow(target);
}

// No inspector will adjust the grant of an agent that is kept, so leave it a cautious one.
static void leave(struct target *target)
{
    const struct region_file *region = pool_of(target) ? &target->trace->region : NULL;
    if (!region || !target->options->keep || region->prepaid || region_read_budget(region).chosen_limit)
        return;
    struct memory_limit limit = limits_memory(&target->process);
    region_grant(region, MIN(allowance_unattended_bytes(&limit, region->in_family),
                             allowance_bytes(&limit, held_by(region), 0, region->in_family)));
}

static const struct extension headroom = {
    .stage = STAGE_TARGETS,
    .discover = follow_if_due,
    .added = added,
    .waiting = follow_if_due,
    .leave = leave,
};
REGISTER(extensions, headroom);
