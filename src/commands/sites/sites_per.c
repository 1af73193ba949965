// `sites per`: the sites, summed by function, file, module or location.
#include "analysis/site_groups.h"
#include "commands/columns.h"
#include "commands/sites/sites.h"
#include "report/command.h"

static const struct column columns[] = {
    SITE_KIND_COLUMN,
    LIVE_BYTES_COLUMN(.words = "live bytes size"),
    LIVE_BLOCKS_COLUMN(.words = "blocks"),
    GROWTH_COLUMN(.help = "change in live bytes over the last 5 to 10 s"),
    COLUMN("total_bytes", "TOTAL", COLUMN_BYTES, .words = "total", .help = "ever allocated"),
    ALLOCS_COLUMN(.help = "allocations"),
    COLUMN("frees", "FREES", COLUMN_COUNT, .detail = true, .help = "frees of those"),
    COLUMN("temporary", "TEMP", COLUMN_COUNT, .detail = true,
           .help = "blocks freed before their thread's next allocation"),
    AT_PEAK_COLUMN(.detail = true),
    COLUMN("sites", "SITES", COLUMN_COUNT, .help = "stacks that are summed here"),
    COLUMN("id", "ID", COLUMN_ID, .detail = true, .help = "of the largest of those, for `site ID`"),
    COLUMN("name", "NAME", COLUMN_TEXT, .words = "function file module location",
           .help = "of the frame that is blamed"),
};

static bool run(const struct request *request, struct table *table, struct error *err)
{
    enum grouping grouping = PER_FUNCTION;
    SCOPED(site_groups_deinit) struct site_groups groups = {0};
    if (!grouping_parse(request->args[0], &grouping, err))
        return false;
    if (!site_groups_find(&groups, &request->target->snapshot.stats, grouping))
        return error_cancelled(err);
    vec_each (group, &groups.all) {
        const struct site_stats *sum = &(*group)->sum;
        TABLE_ROW(table, TEXT(site_kind_name(sum)), NUMBER(sum->live_bytes), NUMBER(sum->live_blocks),
                  REAL(sum->growth_bytes_per_s), NUMBER(sum->total_bytes), NUMBER(sum->allocs),
                  NUMBER(sum->frees), NUMBER(sum->temporary), NUMBER(sum->at_peak_bytes),
                  NUMBER((*group)->sites.count), NUMBER(sum->id), TEXT((*group)->name));
        sites_note_managed(table, sum);
    }
    return true;
}

static const struct command sites_per = {
    .name = "sites per",
    .arguments = "function|file|module|location",
    .help = "the sites, summed by the frame that is blamed",
    .topic = TOPIC_SITES,
    .flags = NEEDS_COUNTS | SUMS,
    .min_args = 1,
    .sort = "live_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, sites_per);
