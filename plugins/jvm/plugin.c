// The JVM as a source of objects: each report by the cheapest route that is open.
#include "analysis/holders/browse.h"
#include "analysis/latest_objects.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/progress.h"
#include "jvm/callers.h"
#include "jvm/graph/budget.h"
#include "jvm/hotspot/gauges.h"
#include "jvm/hotspot/heap_range.h"
#include "jvm/hotspot/off_heap.h"
#include "jvm/jvm.h"
#include "jvm/objects/browse.h"
#include "jvm/pause.h"
#include "jvm/sites.h"
#include "jvm/types.h"
#include "runtime/runtime.h"

EMBED_FILE(jvm_reader, BUILD_DIR "/jvm-reader.bin");

#define WAIT_FIRST "put a wait, such as `wait 10s`, before this"
#define NEAR_STEPS 4UL

// `history` may be NULL. False if the VM has not answered at once, as in a long pause.
static bool poll_agent(struct jvm *jvm, struct heap_history *history)
{
    struct jdwp *agent = &jvm->agent->jdwp;
    agent->background = true;
    if (history && jvm->collections.watched)
        collections_read(&jvm->collections, agent, history);
    if (jvm->sampler.started)
        sampler_read(&jvm->sampler, agent);
    agent->background = false;
    jvm->collections.watched &= !agent->broken;
    return jdwp_end(agent, ERROR_LOGGED);
}

static void poll_heap(struct target *target, struct heap_totals *totals, struct heap_history *history)
{
    struct jvm *jvm = jvm_of(target);
    struct reading reading;
    jvm_prepare(jvm, NEED_GAUGES);
    if (!target_can(target, TARGET_LIVE) && jvm->listener && jdwp_is_closed(&jvm->listener->jdwp))
        snprintf(target->snapshot.ended, sizeof target->snapshot.ended, "ended its JDWP connection");
    if (jvm->agent)
        poll_agent(jvm, history);
    if (jvm->known && !jvm->collections.watched &&
        gauges_read(jvm->collections.gauges, &target->modules.memory, &reading))
        collections_note(&jvm->collections, &reading, clock_wall_ms(), history);
    collections_totals(&jvm->collections, totals);
    if (jvm->sampler.started)
        sampler_totals(&jvm->sampler, totals);
}

static unsigned counted(struct target *target)
{
    return jvm_of(target)->sampler.started ? HEAP_BACKTRACES : 0;
}

static void add_sites(struct target *target, site_stats_list *sites)
{
    struct jvm *jvm = jvm_of(target);
    if (!jvm->sampler.started)
        return;
    if (jvm->agent && !jvm->agent->jdwp.awaited) // else the next tick waits for it
        poll_agent(jvm, NULL);
    java_sites_add(target, &jvm->sampler, sites);
}

static bool prepare_history(struct target *target, struct notes *notes, struct error *err)
{
    struct jvm *jvm = jvm_of(target);
    bool gauged = jvm->collections.gauges[GAUGE_YOUNG_COLLECTIONS].count != 0;
    if (!gauged)
        jvm_prepare(jvm, NEED_EVENTS);
    if (!jvm->following && !gauged) {
        *err = jvm->refusal;
        return false;
    }
    if (!jvm->following)
        notes_add(notes, "collections are counted at each interval, without their sizes: %s",
                  jvm->need == NEED_EVENTS ? error_text(&jvm->refusal).text : WAIT_FIRST);
    else if (!gauged)
        notes_add(notes, "these are the collector's pauses; sizes need the G1, Parallel or Serial collector, "
                         "and no -XX:-UsePerfData");
    return true;
}

static bool backtraces(struct target *target, struct backtrace_list *list, struct error *err)
{
    struct jvm *jvm = jvm_of(target);
    if (jvm->need != NEED_EVENTS)
        notes_add(&list->notes, "sampling has only now begun: %s", WAIT_FIRST);
    jvm_prepare(jvm, NEED_EVENTS);
    if (!jvm->sampler.started) {
        *err = jvm->refusal;
        return false;
    }
    if (jvm->agent && !poll_agent(jvm, NULL) && target_can(target, TARGET_LIVE) && target_is_running(target))
        notes_add(&list->notes, "the JVM does not answer, so these are the last figures that it gave");
    sampler_backtraces(&jvm->sampler, list);
    return true;
}

// `how_often` is as for pause_allows(); NULL if `show` does not stop the VM.
static bool browse(struct target *target, browser *show, const char *how_often,
                   const struct object_request *request, struct object_list *list, struct error *err)
{
    struct jvm *jvm = jvm_of(target);
    struct mirror *mirror = jvm_mirror(jvm, err);
    if (!mirror)
        return false;
    if (how_often && !pause_allows(jvm, WALK_REFERENCES, how_often, err))
        return false;
    bool shown = show(mirror, request, list, err);
    return jdwp_end(&mirror->jdwp, err) && shown;
}

static bool instances(struct target *target, const struct object_request *request, struct object_list *list,
                      struct error *err)
{
    return browse(target, browse_instances, "", request, list, err);
}

static bool fields(struct target *target, const struct object_request *request, struct object_list *list,
                   struct error *err)
{
    return browse(target, browse_fields, NULL, request, list, err);
}

// Unless it must be `exact`, the walk may sum the objects that it cannot afford to tag.
static bool walk_heap(struct target *target, const struct graph_request *request, bool exact,
                      struct error *err)
{
    struct jvm *jvm = jvm_of(target);
    struct graph_budget budget;
    if (!jvm_mirror(jvm, err))
        return false;
    if (!jvm->agent)
        return error_set(
                   err, "JDWP gives neither sizes nor roots, so it cannot tell what holds the most memory") ||
               error_remedy(err, "`instances TYPE` and then `roots ID` work; the rest needs our agent: %s",
                            target_can(target, TARGET_LIVE) && jvm->settled
                                ? jvm->refusal.cause
                                : "attach by pid, without --jdwp");
    return budget_choose(jvm, exact, &budget, err) && jvm_graph_read(jvm->agent, &budget, request, err);
}

static bool read_graph(struct target *target, const struct graph_request *request, struct error *err)
{
    return walk_heap(target, request, !request->for_holders, err);
}

static bool read_coarse_graph(struct target *target, const struct graph_request *request, struct error *err)
{
    return walk_heap(target, request, false, err);
}

// The backward search tags only what it finds, so it serves where the graph is not to be had.
static bool explain(struct target *target, __typeof__(graph_roots) *from_graph, browser *search,
                    const char *how_often, const struct object_request *request, struct object_list *list,
                    struct error *err)
{
    struct mirror *mirror = jvm_mirror(jvm_of(target), err);
    if (!mirror || !browse(target, browse_check_id, NULL, request, list, err))
        return false;
    struct object_request limited = *request;
    limited.limit = browse_limit(request);
    const struct object_source graph_only = {.read_graph = read_graph};
    if (mirror->jdwp.is_agent && from_graph(target, &graph_only, &limited, list, err))
        return true;
    object_list_deinit(list);
    *list = (struct object_list){0};
    return progress_cancelled() ? error_cancelled(err)
                                : browse(target, search, how_often, request, list, err);
}

static bool referrers(struct target *target, const struct object_request *request, struct object_list *list,
                      struct error *err)
{
    return explain(target, graph_referrers, browse_referrers, "", request, list, err);
}

// The backward search gives up on a long chain. A coarse graph still knows the root, but not each step from
// it.
static void add_distant_root(struct target *target, const struct object_request *request,
                             struct object_list *list)
{
    SCOPED(object_list_deinit) struct object_list coarse = {0};
    if (!graph_roots(target, &(struct object_source){.read_graph = read_coarse_graph}, request, &coarse,
                     ERROR_LOGGED) ||
        !coarse.rows.count)
        return;
    SCOPED(object_list_deinit) struct object_list near = *list;
    *list = (struct object_list){.notes.incomplete = true};
    object_list_add(list, coarse.rows.items[0]);
    object_list_add(list, (struct object_row){.type = "...", .field = "more steps", .size_bytes = UNKNOWN});
    for (size_t i = near.rows.count - MIN(near.rows.count, NEAR_STEPS); i < near.rows.count; i++)
        object_list_add(list, near.rows.items[i]);
    notes_add(&list->notes,
              "the middle of the path is missing: to show it takes a higher --max-pause or --memory-limit");
}

static bool roots(struct target *target, const struct object_request *request, struct object_list *list,
                  struct error *err)
{
    if (!explain(target, graph_roots, browse_roots, " at each step of the search", request, list, err))
        return false;
    if (list->notes.incomplete && jvm_of(target)->agent)
        add_distant_root(target, request, list);
    return list->rows.count || error_set(err, ROOTS_ONLY_WEAK);
}

static bool control(struct target *target, enum heap_control what, uint64_t value, struct error *err)
{
    struct jvm *jvm = jvm_of(target);
    struct sampler *sampler = &jvm->sampler;
    objects_poll_totals(target); // what has happened so far belongs to the old settings
    if (what == HEAP_SET_DEPTH)
        sampler->depth = (unsigned)value;
    else if (what == HEAP_SET_SAMPLING)
        sampler->sample_bytes = MIN(value, INT32_MAX);
    else if (what == HEAP_DEFAULT_SAMPLING)
        sampler->sample_bytes = JVM_SAMPLE_BYTES;
    else
        jvm->collections.count = jvm->collections.resizes = 0;
    if (what != HEAP_RESET)
        jvm_prepare(jvm, NEED_EVENTS);
    if (!sampler->started || !jvm->agent) {
        *err = jvm->refusal;
        return what == HEAP_RESET || err->kind == ERROR_AGAIN; // a VM that is not ready takes it up later
    }
    if (what == HEAP_SET_SAMPLING && !value)
        progress_notice("the JVM now reports every allocation, which makes it many times slower");
    return sampler_apply(sampler, &jvm->agent->jdwp, what == HEAP_RESET, err);
}

// The launcher counts too: under `run` we are there before it has loaded the VM.
static bool detect(struct modules *modules)
{
    return modules_named(modules, "libjvm.so") || modules_named(modules, "libjli.so");
}

static const struct object_source source = {
    .name = "the JVM",
    .languages = "java ruby",
    .poll = poll_heap,
    .counted = counted,
    .prepare_history = prepare_history,
    .types = jvm_types,
    .backtraces = backtraces,
    .read_graph = read_graph,
    .instances = instances,
    .fields = fields,
    .referrers = referrers,
    .roots = roots,
    .control = control,
};

// A later command may ask what happened during this wait, so start following events. A VM that is not ready
// is tried at each tick.
static void waiting(struct target *target)
{
    if (!target->options->sites_only && jvm_of(target)->need != NEED_EVENTS)
        jvm_prepare(jvm_of(target), NEED_EVENTS);
}

// The VM starts a thread to answer us, whose stack would be the top site of an idle process.
static void before_counting(struct target *target)
{
    if (target->options->will_wait && !target->options->sites_only)
        jvm_prepare(jvm_of(target), NEED_BROWSING);
}

static void read_collector(struct target *target, struct collector_state *state)
{
    struct jvm *jvm = jvm_of(target);
    if (!jvm->known)
        return;
    floor_gauges_read(&jvm->floor_gauges, &target->modules.memory, state);
    if (collections_used_bytes(&jvm->collections) != UNKNOWN) // eden's own counter may lag
        state->used_bytes = collections_used_bytes(&jvm->collections);
}

static bool plan_callers(struct modules *modules, struct script_plan *plan, struct error *err)
{
    plan->reader = jvm_reader;
    plan->reader_end = jvm_reader_end;
    return callers_plan(modules, plan, err);
}

static const struct runtime jvm_runtime = {
    .name = "jvm",
    .detect = detect,
    .objects = &source,
    .plan_callers = plan_callers,
    .find_heap = hotspot_find_heap,
    .find_parts = hotspot_find_parts,
    .direct_buffer_bytes = hotspot_direct_buffer_bytes,
    .add_sites = add_sites,
    .before_counting = before_counting,
    .read_collector = read_collector,
    .waiting = waiting,
    .leave = jvm_disconnect,
};
REGISTER(runtimes, jvm_runtime);

bool jvm_attach_remote(struct inspection *inspection, struct error *err)
{
    return jvm_connect_remote(inspection, &jvm_runtime, err);
}
