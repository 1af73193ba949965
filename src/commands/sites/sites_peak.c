// `sites peak`: the sites at the moment when the heap was at its highest.
#include "base/units.h"
#include "commands/columns.h"
#include "commands/sites/sites.h"
#include "report/command.h"

#include <math.h>

static const struct column columns[] = {
    SITE_ID_COLUMN,
    SITE_KIND_COLUMN,
    AT_PEAK_COLUMN(),
    {.key = "share_percent",
     .title = "SHARE",
     .type = COLUMN_PERCENT,
     .help = "of the heap then; a mapping is no part of it"},
    SITE_PEAK_COLUMN(),
    LIVE_BYTES_COLUMN(.words = "live"),
    {.key = "total_bytes",
     .title = "TOTAL",
     .type = COLUMN_BYTES,
     .words = "total",
     .help = "ever allocated"},
    ALLOCS_COLUMN(.help = "allocations, ever"),
    LOCATION_COLUMN(.help = "the first frame worth blaming"),
    FRAMES_COLUMN,
};

static int64_t heap_at_peak(const struct stats *stats)
{
    int64_t bytes = 0;
    vec_each (site, &stats->sites)
        bytes = checked_add(bytes, site_is_malloc(site) ? site->at_peak_bytes : 0);
    return bytes;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    (void)err;
    const struct stats *stats = &request->target->snapshot.stats;
    int64_t heap_bytes = heap_at_peak(stats);
    table_pack(table);
    vec_each (site, &stats->sites) {
        double share =
            site->mapping || heap_bytes <= 0 ? NAN : 100 * (double)site->at_peak_bytes / (double)heap_bytes;
        if (!site->at_peak_bytes || site->managed)
            continue;
        TABLE_ROW(table, NUMBER(site->id), TEXT(site_kind_name(site)), NUMBER(site->at_peak_bytes),
                  REAL(share), NUMBER(site->peak_bytes), NUMBER(site->live_bytes), NUMBER(site->total_bytes),
                  NUMBER(site->allocs), STACK(site->stack), STACK(site->stack));
        sites_note_peak(table, site);
    }
    if (heap_bytes == UNKNOWN)
        table_note(table, "this recording has no peaks for its sites; `summary` shows the size of the peak");
    else if (request_has(request, "sum") && request->inspection->targets.count > 1)
        table_note(table,
                   "each process is added at its own peak; those came at different times, so %s is the most "
                   "that they can have held together",
                   format_size((double)heap_bytes).text);
    return true;
}

static const struct command sites_peak = {
    .name = "sites peak",
    .help = "which stacks held the memory when the heap was at its highest",
    .topic = TOPIC_SITES,
    .flags = NEEDS_COUNTS | SUMS,
    .sort = "at_peak_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, sites_peak);
