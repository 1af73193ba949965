// The JVM as a source of objects: each report by the cheapest route that is open.
#include "inspect/plugin.h"
#include "base/clock.h"
#include "base/progress.h"
#include "base/units.h"
#include "jvm/attach.h"
#include "jvm/browse.h"
#include "jvm/gauges.h"
#include "jvm/jruby.h"
#include "jvm/routes.h"

#include <string.h>
#include <unistd.h>

// Rough, for a heap of small objects.
enum walk_cost {
    HISTOGRAM_MS_PER_GIB = 1000,
    WALK_MS_PER_GIB = 4000,
    JDWP_COUNT_MS_PER_GIB = 40000,
};

#define LONG_PAUSE_MS 500

static void warn_of_pause(const struct jvm *jvm, enum walk_cost cost, const char *how_often)
{
    int64_t used = collections_used_bytes(&jvm->collections), rss = jvm->target->snapshot.rss_bytes;
    int64_t bytes = used != UNKNOWN ? used : rss;
    double pause_ms = (double)bytes / GIB * cost;
    const char *memory =
        cost == JDWP_COUNT_MS_PER_GIB ? ", and it needs about 60 bytes more for each object" : "";
    if (bytes == UNKNOWN)
        progress_notice("this stops the JVM%s, for up to %s a GiB of heap%s", how_often,
                        format_duration(cost).text, memory);
    else if (pause_ms >= LONG_PAUSE_MS)
        progress_notice("this stops the JVM%s, for up to about %s%s", how_often,
                        format_duration(pause_ms).text, memory);
}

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
    return jdwp_end(agent, &(struct error){0});
}

static void poll_heap(struct target *target, struct heap_totals *totals, struct heap_history *history)
{
    struct jvm *jvm = jvm_of(target);
    struct reading reading;
    jvm_prepare(jvm);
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

static bool prepare_history(struct target *target, struct remarks *remarks, struct error *err)
{
    struct jvm *jvm = jvm_of(target);
    bool gauged = jvm->collections.gauges[GAUGE_YOUNG_COLLECTIONS].count != 0;
    if (!jvm->agent && !gauged) {
        *err = jvm->refusal;
        return false;
    }
    if (!jvm->agent)
        remarks_note(remarks, "collections are counted at each interval, without their sizes: %s",
                     jvm->refusal.message);
    else if (!gauged)
        remarks_note(remarks,
                     "these are the collector's pauses; sizes need the G1, Parallel or Serial collector, "
                     "and no -XX:-UsePerfData");
    return true;
}

static bool backtraces(struct target *target, struct backtrace_list *list, struct error *err)
{
    struct jvm *jvm = jvm_of(target);
    if (!jvm->sampler.started) {
        *err = jvm->refusal;
        return false;
    }
    if (jvm->agent && !poll_agent(jvm, NULL) && target_is_running(target))
        remarks_note(&list->remarks, "the JVM does not answer, so these are the last figures that it gave");
    sampler_backtraces(&jvm->sampler, list);
    return true;
}

static bool count_by_attach(struct jvm *jvm, bool collect, struct histogram *histogram, struct error *err)
{
    // From JDK 16 on, the third argument shares the walk among the collector's threads.
    scoped_free char *threads = xasprintf("%ld", sysconf(_SC_NPROCESSORS_ONLN));
    struct attach_request request = {.command = "inspectheap",
                                     .arguments = {collect ? "-live" : "-all", NULL, threads},
                                     .limit_ms = WALK_MS};
    warn_of_pause(jvm, collect ? WALK_MS_PER_GIB : HISTOGRAM_MS_PER_GIB, "");
    scoped_free char *text = attach_ask(&jvm->hotspot, &request, err);
    if (!collect)
        remarks_note(&histogram->list->remarks,
                     "this includes uncollected objects; `types gc` collects first");
    return text && histogram_parse(histogram, text, err);
}

static bool count_by_jdwp(struct jvm *jvm, struct mirror *mirror, struct histogram *histogram,
                          struct error *err)
{
    warn_of_pause(jvm, JDWP_COUNT_MS_PER_GIB, "");
    mirror_list_classes(mirror);
    scoped_packet struct packet request = {0};
    packet_put(&request, mirror->loaded.count, 4);
    vec_each (class, &mirror->loaded)
        packet_put(&request, class->id, 8);
    struct packet *reply = jdwp_call(&mirror->jdwp, JDWP_INSTANCE_COUNTS, &request);
    reply->bad |= packet_get_count(reply, 8) != mirror->loaded.count;
    vec_each (class, &mirror->loaded)
        histogram_add(histogram, class->name, (int64_t)(packet_get(reply, 8) & INT64_MAX), UNKNOWN);
    remarks_note(&histogram->list->remarks,
                 "JDWP counts the objects that can be reached, and gives no sizes");
    if (jruby_is_loaded(mirror))
        remarks_note(&histogram->list->remarks, "over JDWP only reified Ruby classes have their Ruby names");
    bool unloaded = reply->bad && mirror->jdwp.status != JDWP_OK;
    return jdwp_end(&mirror->jdwp, err) &&
           (!unloaded || error_again(err, "a class was unloaded meanwhile; try again"));
}

static bool has_ruby_objects(const struct type_list *list)
{
    vec_each (row, &list->rows)
        if (strcmp(row->name, "org.jruby.RubyClass") == 0)
            return true;
    return false;
}

static bool name_ruby_objects(struct jvm *jvm, bool collected, struct histogram *histogram, struct error *err)
{
    struct remarks *remarks = &histogram->list->remarks;
    if (!jvm->agent) {
        remarks_note(remarks, "only reified Ruby classes have their Ruby names: %s", jvm->refusal.message);
        return true;
    }
    warn_of_pause(jvm, WALK_MS_PER_GIB, " once more");
    mirror_list_classes(jvm->agent);
    jruby_regroup(jvm->agent, histogram);
    if (!collected)
        remarks_note(remarks, "Ruby objects that are garbage stay under their Java classes");
    return jdwp_end(&jvm->agent->jdwp, err);
}

static bool count_live(struct jvm *jvm, bool collect, struct histogram *histogram, struct error *err)
{
    jvm_prepare(jvm);
    if (jvm_may_attach(jvm, err))
        return count_by_attach(jvm, collect, histogram, err) &&
               (!has_ruby_objects(histogram->list) || name_ruby_objects(jvm, collect, histogram, err));
    struct mirror *mirror = jvm_mirror(jvm, err);
    return mirror && count_by_jdwp(jvm, mirror, histogram, err);
}

// A Ruby object is sampled before it has a Ruby class, so only a reified class has allocations of its own.
static void add_allocations(const struct jvm *jvm, struct type_list *list)
{
    SCOPED(backtrace_list_deinit) struct backtrace_list sampled = {0};
    sampler_backtraces(&jvm->sampler, &sampled);
    type_list_add_backtraces(list, &sampled, 0);
    vec_each (row, &list->rows) {
        row->language = row->language ?: strstr(row->name, "::") ? "ruby" : "java";
        if (strcmp(row->language, "ruby") == 0 && !row->backtraces)
            row->total_count = row->total_bytes = row->backtraces = UNKNOWN;
    }
    remarks_note(&list->remarks,
                 "live figures are exact; totals and ages are estimated from samples since the attach");
}

static bool types(struct target *target, const struct types_request *request, struct type_list *list,
                  struct error *err)
{
    struct jvm *jvm = jvm_of(target);
    scoped_histogram struct histogram histogram = {.list = list};
    if (!count_live(jvm, request->collect, &histogram, err))
        return false;
    histogram_finish(&histogram);
    if (jvm->sampler.started) {
        objects_poll_totals(target); // for the ages after this collection
        add_allocations(jvm, list);
    }
    return true;
}

// `how_often` it stops the VM; NULL if it does not.
static bool browse(struct target *target, browser *show, const char *how_often,
                   const struct object_request *request, struct object_list *list, struct error *err)
{
    struct jvm *jvm = jvm_of(target);
    struct mirror *mirror = jvm_mirror(jvm, err);
    if (!mirror)
        return false;
    if (how_often)
        warn_of_pause(jvm, WALK_MS_PER_GIB, how_often);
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
    if (!sampler->started || !jvm->agent)
        return true;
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
    .types = types,
    .backtraces = backtraces,
    .instances = instances,
    .fields = fields,
    .referrers = referrers,
    .roots = roots,
    .control = control,
};

const struct plugin jvm_plugin = {.name = "jvm", .detect = detect, .objects = &source};
REGISTER(plugins, jvm_plugin);
