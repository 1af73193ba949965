// The JVM as a source of objects: each report by the cheapest route that is open.
#include "analysis/latest_objects.h"
#include "base/clock.h"
#include "base/progress.h"
#include "jvm/hotspot/gauges.h"
#include "jvm/hotspot/heap_range.h"
#include "jvm/jvm.h"
#include "jvm/objects/browse.h"
#include "jvm/pause.h"
#include "jvm/types.h"
#include "runtime/runtime.h"

#define WAIT_FIRST "put a wait, such as `wait 10s`, before this"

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

static bool referrers(struct target *target, const struct object_request *request, struct object_list *list,
                      struct error *err)
{
    return browse(target, browse_referrers, "", request, list, err);
}

static bool roots(struct target *target, const struct object_request *request, struct object_list *list,
                  struct error *err)
{
    return browse(target, browse_roots, " at each step of the search", request, list, err);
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

static const struct runtime jvm_runtime = {
    .name = "jvm",
    .detect = detect,
    .objects = &source,
    .find_heap = hotspot_find_heap,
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
