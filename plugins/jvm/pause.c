#include "jvm/pause.h"

#include "base/progress.h"
#include "base/units.h"

#define LONG_PAUSE_MS 500

void pause_announce(const struct jvm *jvm, enum walk_cost cost, const char *how_often)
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
