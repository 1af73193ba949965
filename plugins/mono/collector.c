#include "mono/collector.h"

#include "mono/connection.h"

#include <string.h>

#define LIMIT_SETTING "max-heap-size="
#define LIMIT_MAX (1ULL << 48)

struct watched_collector {
    uint64_t next_event;
};

static const struct slot_type collector_slot = {.size = sizeof(struct watched_collector)};

static int64_t limit_in(const char *settings)
{
    static const char units[] = "kKmMgG";
    const char *setting = strstr(settings, LIMIT_SETTING);
    if (!setting)
        return UNKNOWN;
    char *end;
    uint64_t number = strtoull(setting + strlen(LIMIT_SETTING), &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(1 + (unit - units) / 2) : 0;
    return number && number < LIMIT_MAX >> shift ? (int64_t)(number << shift) : UNKNOWN;
}

// `file` is one of /proc's lists of strings; the collector's settings are in the one that starts with
// `prefix`.
static int64_t limit_from(const struct process *process, const char *file, const char *prefix)
{
    scoped_free char *settings = process_read_setting(process, file, prefix);
    return settings ? limit_in(settings) : UNKNOWN;
}

static struct collector_state first_state(const struct process *process)
{
    int64_t limit_bytes = limit_from(process, "cmdline", "--gc-params=");
    return (struct collector_state){
        .kind = COLLECTOR_OF_HEAP,
        .collection_due = true, // SGen sweeps lazily
        .floor_bytes = UNKNOWN,
        .used_bytes = UNKNOWN,
        .limit_bytes =
            limit_bytes != UNKNOWN ? limit_bytes : limit_from(process, "environ", "MONO_GC_PARAMS="),
        .growth_percent = UNKNOWN,
    };
}

// A Mono that we did not start counts no objects, and the call that would tell takes a lock that is held
// during a collection. The heap's size then stands in for the floor: SGen gives empty blocks back.
void mono_read_collector(struct target *target, struct collector_state *state)
{
    const struct connection *connection = connection_find(target);
    if (!connection)
        return;
    const struct shared_header *head = &connection->head;
    struct watched_collector *watched = target_slot(target, &collector_slot);
    if (!state->kind) {
        *state = first_state(&target->process);
        watched->next_event = connection->start.events;
    }
    struct shared_event event;
    watched->next_event = head->events - MIN(head->events - watched->next_event, SHARED_EVENTS / 2);
    for (; watched->next_event != head->events; watched->next_event++) {
        if (!connection_read_event(connection, watched->next_event, &event) || event.kind == SHARED_RESIZE)
            continue;
        state->collections++;
        state->old_collections += event.kind == SHARED_MAJOR;
        state->floor_bytes = head->counting ? event.after_bytes : (int64_t)head->heap_bytes;
    }
    state->committed_bytes = head->heap_bytes ? (int64_t)head->heap_bytes : UNKNOWN;
    if (head->counting)
        state->used_bytes = (int64_t)(head->bytes - head->dead_bytes);
}
