#include "jvm/types.h"

#include "analysis/latest_objects.h"
#include "jvm/hotspot/attach.h"
#include "jvm/objects/jruby.h"
#include "jvm/pause.h"

#include <string.h>
#include <unistd.h>

static bool count_by_attach(struct jvm *jvm, bool collect, struct histogram *histogram, struct error *err)
{
    // From JDK 16 on, the third argument shares the walk among the collector's threads.
    scoped_free char *threads = xasprintf("%ld", sysconf(_SC_NPROCESSORS_ONLN));
    struct attach_request request = {.command = "inspectheap",
                                     .arguments = {collect ? "-live" : "-all", NULL, threads},
                                     .limit_ms = WALK_MS};
    if (!pause_allows(jvm, collect ? WALK_COLLECTION : WALK_HISTOGRAM, "", err))
        return false;
    scoped_free char *text = attach_ask(&jvm->hotspot, &request, err);
    if (!collect)
        notes_add(&histogram->list->notes, "this includes uncollected objects; `types gc` collects first");
    return text && histogram_parse(histogram, text, err);
}

bool jvm_count_objects(struct jvm *jvm, uint64_t *count, struct error *err)
{
    SCOPED(type_list_deinit) struct type_list list = {0};
    scoped_histogram struct histogram histogram = {.list = &list};
    if (!jvm_may_attach(jvm, err) || !count_by_attach(jvm, false, &histogram, err))
        return false;
    vec_each (row, &list.rows)
        *count += (uint32_t)row->live_count;
    return true;
}

static bool count_by_jdwp(struct jvm *jvm, struct mirror *mirror, struct histogram *histogram,
                          struct error *err)
{
    if (!pause_allows(jvm, WALK_JDWP_COUNT, "", err))
        return false;
    mirror_list_classes(mirror);
    scoped_packet struct packet request = {0};
    packet_put(&request, mirror->loaded.count, 4);
    vec_each (class, &mirror->loaded)
        packet_put(&request, class->id, 8);
    struct packet *reply = jdwp_call(&mirror->jdwp, JDWP_INSTANCE_COUNTS, &request);
    reply->bad |= packet_get_count(reply, 8) != mirror->loaded.count;
    vec_each (class, &mirror->loaded)
        histogram_add(histogram, class->name, (int64_t)(packet_get(reply, 8) & INT64_MAX), UNKNOWN);
    notes_add(&histogram->list->notes, "JDWP counts the objects that can be reached, and gives no sizes");
    if (jruby_is_loaded(mirror))
        notes_add(&histogram->list->notes, "over JDWP only reified Ruby classes have their Ruby names");
    bool unloaded = reply->bad && mirror->jdwp.status != JDWP_OK;
    return jdwp_end(&mirror->jdwp, err) && (!unloaded || error_again(err, "a class was unloaded meanwhile") ||
                                            error_remedy(err, "try again"));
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
    struct notes *notes = &histogram->list->notes;
    jvm_prepare(jvm, NEED_BROWSING);
    if (!jvm->agent) {
        notes_add(notes, "only reified Ruby classes have their Ruby names: %s",
                  error_text(&jvm->refusal).text);
        return true;
    }
    if (!pause_allows(jvm, WALK_REFERENCES, " once more", err))
        return false;
    mirror_list_classes(jvm->agent);
    jruby_regroup(jvm->agent, histogram);
    if (!collected)
        notes_add(notes, "Ruby objects that are garbage stay under their Java classes");
    return jdwp_end(&jvm->agent->jdwp, err);
}

static bool count_live(struct jvm *jvm, bool collect, struct histogram *histogram, struct error *err)
{
    jvm_prepare(jvm, NEED_GAUGES);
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
    notes_add(&list->notes, "live figures are exact; totals and ages are estimated from samples");
}

bool jvm_types(struct target *target, const struct types_request *request, struct type_list *list,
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
