#include "commands/sites/sites.h"

#include "commands/columns.h"
#include "report/command.h"

const struct column site_columns[SITE_COLUMNS] = {
    SITE_ID_COLUMN,
    SITE_KIND_COLUMN,
    LIVE_BYTES_COLUMN(.words = "live bytes size"),
    LIVE_BLOCKS_COLUMN(.words = "blocks"),
    GROWTH_COLUMN(.help = "change in live bytes over the last 5 to 10 s"),
    {.key = "total_bytes",
     .title = "TOTAL",
     .type = COLUMN_BYTES,
     .words = "total",
     .help = "ever allocated"},
    ALLOCS_COLUMN(.help = "allocations"),
    {.key = "frees", .title = "FREES", .type = COLUMN_COUNT, .detail = true, .help = "frees of those"},
    {.key = "temporary",
     .title = "TEMP",
     .type = COLUMN_COUNT,
     .detail = true,
     .help = "blocks freed before their thread's next allocation"},
    {.key = "mean_life_ms",
     .title = "LIFE",
     .type = COLUMN_MS,
     .words = "mean_life life age average",
     .detail = true,
     .help = "mean lifetime of the freed blocks"},
    {.key = "max_life_ms",
     .title = "MAXLIFE",
     .type = COLUMN_MS,
     .words = "max_life",
     .detail = true,
     .help = "the longest of those"},
    SITE_PEAK_COLUMN(.detail = true),
    AT_PEAK_COLUMN(.detail = true),
    {.key = "superseded",
     .title = "OLD",
     .type = COLUMN_BOOL,
     .sparse = true,
     .help = "counted at a lower depth: its new blocks go to the deeper rows beside it"},
    {.key = "lineage",
     .title = "LINEAGE",
     .type = COLUMN_ID,
     .detail = true,
     .sparse = true,
     .groups = true,
     .help = "for such a row and its successors, the id of the oldest"},
    LOCATION_COLUMN(.help = "the first frame worth blaming"),
    FRAMES_COLUMN,
};

void sites_note_peak(struct table *table, const struct site_stats *site)
{
    if (site->peak_bytes != UNKNOWN && site->peak_sum_bytes - site->peak_sum_bytes / 20 > site->peak_bytes)
        table_note(table, "the PEAK of a row that merges deeper stacks is the least that it can have been");
}

void sites_note_managed(struct table *table, const struct site_stats *site)
{
    table->estimated |= site->managed;
    if (site->managed)
        table_note(
            table,
            "managed rows are sampled from the runtime's own heap, and can trail it by a collection or two");
}

void sites_add_row(struct table *table, const struct site_stats *site)
{
    TABLE_ROW(table, NUMBER(site->id), TEXT(site_kind_name(site)), NUMBER(site->live_bytes),
              NUMBER(site->live_blocks), REAL(site->growth_bytes_per_s), NUMBER(site->total_bytes),
              NUMBER(site->allocs), NUMBER(site->frees), NUMBER(site->temporary), REAL(site->mean_life_ms),
              REAL(site->max_life_ms), NUMBER(site->peak_bytes), NUMBER(site->at_peak_bytes),
              NUMBER(site->superseded), NUMBER(site->lineage ? (int64_t)site->lineage : UNKNOWN),
              STACK(site->stack), STACK(site->stack));
    sites_note_peak(table, site);
    sites_note_managed(table, site);
    if (site->superseded)
        table_note(table, "an OLD row was counted at a lower depth; the rows beside it get its new blocks");
}

// A server's first process often does nothing but wait for its workers.
static void explain_silence(const struct target *target, struct table *table)
{
    scoped_vec pid_list children = {0};
    process_children(&target->process, &children);
    table_note(table, "only new allocations are counted; `rss` explains the memory from before the attach");
    if (children.count)
        table_note(table,
                   "the children that it had at the attach are not counted; `meminspect attach %d --family` "
                   "counts them too",
                   target->snapshot.pid);
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    (void)err;
    table_pack(table);
    vec_each (site, &request->target->snapshot.stats.sites)
        sites_add_row(table, site);
    const struct snapshot *snapshot = &request->target->snapshot;
    if (snapshot->profiled && (snapshot->profile_is_recent || !table_rows(table)))
        table_note(table, "the runtime's profile %s",
                   snapshot->profile_is_recent ? "has only what was allocated since the attach or the reset"
                                               : "has no samples yet");
    else if (!table_rows(table) && request->inspection->targets.count == 1 &&
             target_is_running(request->target))
        explain_silence(request->target, table);
    return true;
}

static const struct command sites = {
    .name = "sites",
    .help = "which stacks hold the memory",
    .topic = TOPIC_SITES,
    .flags = NEEDS_COUNTS | SUMS,
    .sort = "live_bytes",
    COLUMNS(site_columns),
    .run = run,
};
REGISTER(commands, sites);
