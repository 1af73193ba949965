// Go keeps a sampled profile and a list of goroutines of its own, so all is read from outside.
#include "go/plugin.h"

#include "base/progress.h"
#include "go/goroutines.h"
#include "go/heap.h"
#include "go/profile.h"
#include "go/rate.h"
#include "runtime/unseen_runtimes.h"

// The runtime has chosen its rate by the time that it has started the sweeper and the scavenger.
#define GOROUTINES_AT_START 4

struct go {
    struct go_program program;
    bool found;
    struct error failure; // why not
    struct go_profile profile;
    struct go_goroutines goroutines;
    struct rate_switch rate;
    bool has_depth;
    unsigned depth;
};

static void deinit_go(void *slot)
{
    struct go *go = slot;
    rate_switch_deinit(&go->rate);
    go_profile_deinit(&go->profile);
    go_goroutines_deinit(&go->goroutines);
}

static const struct slot_type go_slot = {.size = sizeof(struct go), .deinit = deinit_go};

// The runtime's tables are small, and zeros in place of a swapped page of them would be wrong figures.
static bool open_space(struct space *space, struct modules *modules, struct error *err)
{
    return space_open(space, modules, (struct space_options){.swap_in = true, .without_usage = true}, err);
}

// NULL if the program cannot be read, or not yet.
static struct go *go_of(struct target *target, struct error *err)
{
    struct go *go = target_slot(target, &go_slot);
    if (!go->found && (go->failure.kind == ERROR_NONE || go->failure.kind == ERROR_AGAIN))
        go->found = go_program_find(&go->program, &target->modules, &go->failure);
    if (!go->found)
        *err = go->failure;
    return go->found ? go : NULL;
}

static bool detect(struct modules *modules)
{
    return go_module(modules);
}

// C code comes from a library, or else from the system's linker, which gives the program unwind tables.
static bool lacks_malloc(const struct modules *modules)
{
    struct module *program = go_module(modules);
    scoped_vec allocator_list allocators = {0};
    uint64_t address, size;
    if (!program || module_section(program, ".eh_frame", &address, &size))
        return false;
    runtimes_find_allocators(modules, &allocators);
    return !allocators.count;
}

// The result lasts until the next call.
static const struct unseen_runtime *unseen(const struct modules *modules)
{
    static struct error failure;
    static const struct unseen_runtime build = {
        .name = "go",
        .invisible = failure.cause,
        .remedy = "for those, import net/http/pprof and use `go tool pprof`",
    };
    struct go_program program;
    struct error err;
    if (!go_module(modules) || go_program_find(&program, modules, &err) || err.kind == ERROR_AGAIN)
        return NULL;
    error_set(&failure, "%s, and so cannot read its objects", err.cause);
    return &build;
}

static void find_parts(struct space *space, part_claim_list *claims)
{
    struct go_program program;
    if (go_program_find(&program, space->modules, ERROR_LOGGED))
        go_heap_claim(&program, space, claims);
}

static void read_collector(struct target *target, struct collector_state *state)
{
    struct error err;
    const struct go *go = go_of(target, &err);
    if (go)
        go_heap_read_collector(&go->program, &target->modules.memory, state);
    else if (err.kind != ERROR_AGAIN)
        *state = collector_without_figures(COLLECTOR_UNSEEN);
}

// Sets the profile's rate; it stays 0 for as long as the profile is off.
static void follow_rate(struct target *target, struct go *go, struct space *space)
{
    const struct go_program *program = &go->program;
    const struct inspection_options *options = target->options;
    if (space_word(space, program->goroutine_count) < GOROUTINES_AT_START)
        return;
    int64_t rate = (int64_t)space_word(space, program->profile_rate);
    bool may_switch = target_can(target, TARGET_INJECTABLE | TARGET_STOPPABLE) && !options->objects_only;
    if (may_switch && !rate && !go->profile.rate) { // any samples are of another time, at an unknown rate
        go_profile_read(&go->profile, program, space);
        go_profile_start_over(&go->profile);
    }
    if (may_switch && (!rate || rate == OUR_RATE) &&
        rate_switch_on(&go->rate, &target->process, program->profile_rate, options->keep, &target->refusal))
        rate = OUR_RATE;
    go->profile.rate = rate > 0 ? rate : go->profile.rate;
    if (!go->profile.rate && options->no_inject)
        error_set(&target->refusal,
                  "this Go program has its heap profile off, and --no-inject forbids switching it on");
}

static unsigned depth_of(const struct target *target, const struct go *go)
{
    const struct trace_options *options = &target->options->trace;
    return go->has_depth ? go->depth : options->depth_given ? options->depth : REGION_DEPTH_MAX;
}

static void add_sites(struct target *target, site_stats_list *sites)
{
    struct snapshot *snapshot = &target->snapshot;
    struct error err;
    scoped_space struct space space = {0};
    struct go *go = target_can(target, TARGET_READABLE) ? go_of(target, &err) : NULL;
    if (!go) {
        if (target_can(target, TARGET_READABLE) && !target->trace && !target->options->no_inject)
            target->refusal = err;
        return;
    }
    // The last figures of a process that has ended stay.
    if (!memory_is_gone(&target->modules.memory) && open_space(&space, &target->modules, &err)) {
        follow_rate(target, go, &space);
        if (go->profile.rate)
            go_profile_read(&go->profile, &go->program, &space);
    }
    if (!go->profile.rate)
        return;
    go_profile_add_sites(&go->profile, depth_of(target, go), sites);
    snapshot->profiled = true;
    snapshot->profile_is_recent = go->profile.rate == OUR_RATE || snapshot->stats.resets;
    if (!snapshot->counted) {
        snapshot->depth = depth_of(target, go);
        snapshot->stats.sampling.bytes = go->profile.rate;
    }
}

static bool control_sites(struct target *target, enum heap_control control, uint64_t value, struct error *err)
{
    struct go *go = go_of(target, err);
    if (!go)
        return false;
    if (control == HEAP_SET_SAMPLING)
        return error_set(err,
                         "Go's profile does not record the rate of each sample, so that cannot change") ||
               error_remedy(err, "start the program with GODEBUG=memprofilerate=BYTES");
    if (control == HEAP_RESET) {
        go_profile_start_over(&go->profile);
        target->snapshot.stats.resets += !target->snapshot.tracing; // else the agent's reader counts it
    }
    go->has_depth |= control == HEAP_SET_DEPTH;
    go->depth = control == HEAP_SET_DEPTH ? (unsigned)value : go->depth;
    return true;
}

bool go_read_groups(struct target *target, origin_group_list *groups, struct error *err)
{
    scoped_space struct space space = {0};
    struct go *go = go_of(target, err);
    if (!go || !open_space(&space, &target->modules, err))
        return false;
    go_goroutines_add_groups(&go->goroutines, &go->program, &space, groups);
    go_profile_add_groups(&go->profile, groups);
    return !progress_cancelled() || error_cancelled(err);
}

// C code runs on its thread's own stack, with the frame pointer of the goroutine that has called it.
static bool plan_callers(struct modules *modules, struct script_plan *plan, struct error *err)
{
    (void)modules, (void)err;
    plan->frame_pointers = true;
    return true;
}

static void leave(struct target *target)
{
    struct go *go = target_slot_find(target, &go_slot);
    if (go && !target->options->keep)
        rate_switch_off(&go->rate);
}

static bool clean(struct modules *modules)
{
    scoped_space struct space space = {0};
    struct go_program program;
    struct rate_switch rate = {0};
    if (!go_program_find(&program, modules, ERROR_LOGGED) || !open_space(&space, modules, ERROR_LOGGED) ||
        space_word(&space, program.profile_rate) != OUR_RATE)
        return false;
    bool taken = rate_switch_on(&rate, modules->process, program.profile_rate, true, ERROR_LOGGED);
    rate_switch_off(&rate);
    return taken;
}

static const struct runtime go_runtime = {
    .name = "go",
    .detect = detect,
    .only_reads = true,
    .precompiled = true,
    .plan_callers = plan_callers,
    .find_parts = find_parts,
    .read_collector = read_collector,
    .add_sites = add_sites,
    .control_sites = control_sites,
    .read_groups = go_read_groups,
    .heap_reports = "for Go's own heap see `sites` and `goroutines`",
    .lacks_malloc = lacks_malloc,
    .unseen = unseen,
    .leave = leave,
    .clean = clean,
};
REGISTER(runtimes, go_runtime);
