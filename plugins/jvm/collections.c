#include "jvm/collections.h"

#include "base/clock.h"
#include "base/page.h"

#define EVENT_BYTES (16 + 2 * sizeof(struct reading))
#define STAT_MAX (1ULL << 48)

static int64_t gauge_value(const struct collections *collections, const struct reading *reading,
                           enum gauge_name name)
{
    uint64_t value = reading->of[name];
    if (!collections->gauges[name].count || value > STAT_MAX)
        return UNKNOWN;
    // Some releases pad each space's size by a word.
    return (int64_t)(name == GAUGE_HEAP_BYTES ? round_down(value, page_bytes()) : value);
}

static uint32_t gauge_increase(const struct collections *collections, const struct reading *reading,
                               enum gauge_name name)
{
    return reading->of[name] - MIN(reading->of[name], collections->last.of[name]);
}

static void describe(const struct collections *collections, uint32_t young, uint32_t full,
                     struct heap_event *event)
{
    const char *minor = collections->gauges[GAUGE_YOUNG_COLLECTIONS].count ? "young" : "pause";
    if (young && full)
        snprintf(event->detail, sizeof event->detail, "%u young, %u full", young % 100000000,
                 full % 100000000);
    else if (young + full > 1)
        snprintf(event->detail, sizeof event->detail, "%u %s", young + full, full ? "full" : minor);
    else
        snprintf(event->detail, sizeof event->detail, "%s", full ? "full" : minor);
}

// Adds `event` if any collection has been counted since the last reading, and a resize if there was one.
static void advance(struct collections *collections, const struct reading *reading, struct heap_event event,
                    struct heap_history *history)
{
    if (!collections->begun)
        collections->last = *reading;
    collections->begun = true;
    uint32_t young = gauge_increase(collections, reading, GAUGE_YOUNG_COLLECTIONS);
    uint32_t full = gauge_increase(collections, reading, GAUGE_FULL_COLLECTIONS);
    struct heap_event resize = heap_event_unknown(HEAP_RESIZE, event.time_ms);
    resize.before_bytes = gauge_value(collections, &collections->last, GAUGE_HEAP_BYTES);
    resize.after_bytes = gauge_value(collections, reading, GAUGE_HEAP_BYTES);
    resize.live_bytes = gauge_value(collections, reading, GAUGE_USED_BYTES);
    if (young || full) {
        describe(collections, young, full, &event);
        event.heap_bytes = resize.before_bytes;
        vec_push(&history->events, event);
        collections->count += (int64_t)young + full;
    }
    if (resize.before_bytes != resize.after_bytes) {
        vec_push(&history->events, resize);
        collections->resizes++;
    }
    collections->last = *reading;
}

void collections_note(struct collections *collections, const struct reading *reading, int64_t time_ms,
                      struct heap_history *history)
{
    advance(collections, reading, heap_event_unknown(HEAP_COLLECTION, time_ms), history);
}

bool collections_watch(struct collections *collections, struct jdwp *agent, struct error *err)
{
    scoped_packet struct packet request = {0};
    for (const struct gauge *gauge = collections->gauges; gauge < collections->gauges + GAUGES; gauge++) {
        packet_put(&request, gauge->count, 1);
        for (unsigned i = 0; i < gauge->count; i++) {
            packet_put(&request, gauge->terms[i].address, 8);
            packet_put(&request, gauge->terms[i].negative, 1);
        }
    }
    jdwp_call(agent, AGENT_WATCH_COLLECTIONS, &request);
    // The agent's own count of pauses goes on from earlier inspections.
    collections->begun &= collections->gauges[GAUGE_YOUNG_COLLECTIONS].count != 0;
    return collections->watched = jdwp_end(agent, err);
}

static struct reading get_reading(struct packet *reply)
{
    struct reading reading;
    for (unsigned i = 0; i < GAUGES; i++)
        reading.of[i] = packet_get(reply, 8);
    return reading;
}

static void get_event(struct collections *collections, struct packet *reply, struct heap_history *history)
{
    struct heap_event event = heap_event_unknown(HEAP_COLLECTION, (int64_t)(packet_get(reply, 8) % STAT_MAX));
    event.pause_ms = (double)packet_get(reply, 8) / NS_PER_MS;
    struct reading before = get_reading(reply), after = get_reading(reply);
    event.before_bytes = gauge_value(collections, &before, GAUGE_USED_BYTES);
    event.after_bytes = gauge_value(collections, &after, GAUGE_USED_BYTES);
    collections_note(collections, &before, event.time_ms, history);
    advance(collections, &after, event, history);
}

void collections_read(struct collections *collections, struct jdwp *agent, struct heap_history *history)
{
    scoped_packet struct packet request = {0};
    packet_put(&request, collections->next_event, 8);
    struct packet *reply = jdwp_call(agent, AGENT_COLLECTIONS, &request);
    bool settled = packet_get(reply, 1);
    struct reading now = get_reading(reply);
    uint64_t first = packet_get(reply, 8);
    size_t count = packet_get_count(reply, EVENT_BYTES);
    if (reply->bad)
        return;
    collections->next_event = first + count;
    while (count--)
        get_event(collections, reply, history);
    if (settled)
        collections_note(collections, &now, clock_wall_ms(), history);
}

int64_t collections_used_bytes(const struct collections *collections)
{
    return collections->begun ? gauge_value(collections, &collections->last, GAUGE_USED_BYTES) : UNKNOWN;
}

void collections_totals(const struct collections *collections, struct heap_totals *totals)
{
    if (!collections->begun)
        return;
    totals->heap_bytes = gauge_value(collections, &collections->last, GAUGE_HEAP_BYTES);
    totals->used_bytes = collections_used_bytes(collections);
    if (collections->watched || collections->gauges[GAUGE_YOUNG_COLLECTIONS].count)
        totals->collections = collections->count;
    if (totals->heap_bytes != UNKNOWN)
        totals->resizes = collections->resizes;
}
