#include "jvm/pause.h"

#include "base/pause.h"
#include "base/progress.h"
#include "base/units.h"
#include "trace/allowance.h"

#define LONG_PAUSE_MS 500

// Rough, for a heap of small objects.
static const struct walk_cost {
    double ms_per_gib;
    double bytes_per_byte; // that the VM takes from malloc meanwhile
} costs[] = {
    [WALK_HISTOGRAM] = {.ms_per_gib = 1000},
    [WALK_COLLECTION] = {.ms_per_gib = 4000},
    [WALK_REFERENCES] = {.ms_per_gib = 4000, .bytes_per_byte = 0.25},
    [WALK_JDWP_COUNT] = {.ms_per_gib = 40000, .bytes_per_byte = 2},
};

int64_t pause_heap_bytes(const struct jvm *jvm)
{
    int64_t used = collections_used_bytes(&jvm->collections);
    return used != UNKNOWN ? used : jvm->target->snapshot.rss_bytes;
}

void pause_announce(double pause_ms, const char *how_often, const char *more)
{
    if (pause_ms >= LONG_PAUSE_MS)
        progress_notice("this stops the JVM%s, for up to about %s%s", how_often,
                        format_duration(pause_ms).text, more);
}

bool pause_allows(const struct jvm *jvm, enum walk_kind kind, const char *how_often, struct error *err)
{
    const struct target *target = jvm->target;
    int64_t bytes = pause_heap_bytes(jvm);
    const char *memory = kind == WALK_JDWP_COUNT ? ", and it needs about 60 bytes more for each object" : "";
    if (bytes == UNKNOWN) {
        progress_notice("this stops the JVM%s, for up to %s a GiB of heap%s", how_often,
                        format_duration(costs[kind].ms_per_gib).text, memory);
        return true;
    }
    double pause_ms = (double)bytes / GIB * costs[kind].ms_per_gib;
    uint64_t needed = (uint64_t)((double)bytes * costs[kind].bytes_per_byte);
    if ((target_can(target, TARGET_LIVE) &&
         !allowance_check_room(&target->process, needed, needed, "this walk", err)) ||
        !pause_check("the JVM", pause_ms, err))
        return false;
    pause_announce(pause_ms, how_often, memory);
    return true;
}
