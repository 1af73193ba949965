#include "jvm/sampler.h"

#include "agent/region.h"
#include "base/units.h"
#include "jvm/wire/frames.h"
#include "jvm/wire/names.h"

#include <math.h>

#define LOCATION_DEPTH 12    // at depth 0: how far we look for a frame to blame
#define STAT_MAX (1UL << 62) // so that whatever the agent sends fits in an int64_t

void sampler_deinit(struct sampler *sampler)
{
    vec_each (site, &sampler->sites)
        vec_deinit(&site->frames);
    vec_deinit(&sampler->sites);
    notes_deinit(&sampler->text);
    sampler->dropped = 0;
}

bool sampler_apply(struct sampler *sampler, struct jdwp *agent, bool start_over, struct error *err)
{
    scoped_packet struct packet request = {0};
    packet_put(&request, sampler->depth ?: LOCATION_DEPTH, 4);
    packet_put(&request, sampler->sample_bytes, 4);
    packet_put(&request, sampler->budget_bytes, 8);
    packet_put(&request, start_over, 1);
    uint32_t serial = agent->serial;
    jdwp_call(agent, AGENT_SAMPLE, &request);
    // Once sent it takes effect, even if we stop waiting.
    if (start_over && agent->serial != serial) {
        sampler_deinit(sampler);
        sampler->starts++;
    }
    if (jdwp_end(agent, err))
        return sampler->started = true;
    if (agent->status == JDWP_NOT_AVAILABLE)
        error_set(
            err,
            "the JVM cannot sample allocations: that needs JDK 11, and no other profiler doing the same");
    return false;
}

static void describe(struct sampler *sampler, struct sampled_site *site, struct packet *reply)
{
    scoped_free char *signature = packet_get_text(reply);
    scoped_free char *java = name_from_signature(signature ?: ""), *ruby = name_of_reified(java);
    site->type = notes_keep(&sampler->text, ruby ?: java);
    for (size_t count = packet_get_count(reply, 16); count && !reply->bad; count--)
        vec_push(&site->frames, frame_get(reply, &sampler->text));
}

void sampler_parse(struct sampler *sampler, struct packet *reply)
{
    uint64_t dropped = packet_get(reply, 8);
    size_t count = packet_get_count(reply, 56);
    sampler->dropped = reply->bad ? sampler->dropped : dropped;
    for (size_t i = 0; i < count && !reply->bad; i++) {
        bool is_new = i == sampler->sites.count;
        struct sampled_site *site =
            is_new ? vec_push(&sampler->sites, (struct sampled_site){0}) : &sampler->sites.items[i];
        site->objects.total = packet_get(reply, 8) % STAT_MAX;
        site->bytes.total = packet_get(reply, 8) % STAT_MAX;
        site->ages = packet_get(reply, 8);
        site->objects.uncollected = packet_get(reply, 8);
        site->bytes.uncollected = packet_get(reply, 8);
        site->objects.recent = packet_get(reply, 8);
        site->bytes.recent = packet_get(reply, 8);
        if (is_new)
            describe(sampler, site, reply);
    }
}

void sampler_read(struct sampler *sampler, struct jdwp *agent)
{
    scoped_packet struct packet request = {0};
    packet_put(&request, sampler->sites.count, 4);
    sampler_parse(sampler, jdwp_call(agent, AGENT_SITES, &request));
}

static int64_t whole_objects(uint64_t weight)
{
    return (int64_t)((weight + (1 << (WEIGHT_SHIFT - 1))) >> WEIGHT_SHIFT);
}

// No collection has tested the recent objects. They are taken to live on as the site's older ones have, so
// that garbage which waits in the young generation does not hide a leak.
static uint64_t estimate_live(struct sampled_amount amount)
{
    uint64_t uncollected = MIN(amount.uncollected, amount.total), recent = MIN(amount.recent, uncollected);
    uint64_t tested = amount.total - recent, survivors = uncollected - recent;
    return survivors + (tested ? (uint64_t)((double)recent * ((double)survivors / (double)tested)) : recent);
}

struct backtrace_stats sampled_site_figures(const struct sampled_site *site)
{
    return (struct backtrace_stats){
        .type = site->type,
        .total_count = whole_objects(site->objects.total),
        .total_bytes = (int64_t)site->bytes.total,
        .knows_live = true,
        .live_count = whole_objects(estimate_live(site->objects)),
        .live_bytes = (int64_t)estimate_live(site->bytes),
        .avg_age_gcs = site->objects.total ? (double)site->ages / (double)site->objects.total : NAN,
        .frames = site->frames};
}

void sampler_totals(const struct sampler *sampler, struct heap_totals *totals)
{
    uint64_t objects = 0, bytes = 0;
    vec_each (site, &sampler->sites) {
        objects += (uint64_t)whole_objects(site->objects.total);
        bytes += site->bytes.total;
    }
    totals->allocated_objects = sampler->dropped ? UNKNOWN : (int64_t)(objects % STAT_MAX);
    totals->allocated_bytes = sampler->dropped ? UNKNOWN : (int64_t)(bytes % STAT_MAX);
    totals->depth = sampler->depth;
    totals->sample_bytes = (int64_t)sampler->sample_bytes;
}

void sampler_backtraces(const struct sampler *sampler, struct backtrace_list *list)
{
    bool stackless = false, tested = false;
    vec_each (site, &sampler->sites) {
        tested |= site->bytes.recent < site->bytes.total;
        stackless |= !site->frames.count;
        struct backtrace_stats figures = sampled_site_figures(site);
        backtrace_list_add_cut(list, &figures, sampler->depth);
    }
    list->notes.estimated = true;
    list->notes.incomplete = sampler->dropped != 0;
    if (sampler->sites.count && !tested)
        notes_add(&list->notes, "no collection has run yet, so garbage counts as live; `types gc` runs one");
    if (stackless)
        notes_add(&list->notes,
                  "a row without frames was allocated by the VM or by native code, or after the "
                  "agent's table of stacks had filled; `bt` with a lower depth makes that last");
    if (sampler->dropped)
        notes_add(&list->notes,
                  "%s samples were dropped, as the agent was full; `sample` with a larger size, "
                  "or --memory-limit, and then `reset`",
                  format_count((int64_t)(sampler->dropped % STAT_MAX)).text);
}
