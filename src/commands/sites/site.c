#include "base/units.h"
#include "commands/sites/sites.h"
#include "report/command.h"
#include "trace/counters/counter_reader.h"
#include "trace/counters/epochs.h"

#include <math.h>

static const struct column histograms[] = {
    {.key = "sizes", .title = "BY SIZE", .type = COLUMN_TABLE, .help = "its live blocks by size"},
    {.key = "ages", .title = "BY AGE", .type = COLUMN_TABLE, .help = "its live blocks by age"},
};

static const struct column gc_histogram = {.key = "gc_ages",
                                           .title = "BY COLLECTIONS",
                                           .type = COLUMN_TABLE,
                                           .help =
                                               "its live blocks by the collections that they have survived"};

static const struct column gc_bound = {
    .key = "max_age_gcs", .title = "UP TO", .type = COLUMN_COUNT, .help = "collections"};
static const struct column size_bound = {
    .key = "max_size_bytes", .title = "UP TO", .type = COLUMN_BYTES, .help = "size"};
static const struct column age_bound = {
    .key = "max_age_ms", .title = "UP TO", .type = COLUMN_MS, .help = "age"};
static const struct column amounts[] = {
    {.key = "live_blocks", .title = "BLOCKS", .type = COLUMN_COUNT, .help = "blocks"},
    {.key = "live_bytes", .title = "LIVE", .type = COLUMN_BYTES, .help = "their bytes"},
};

static const double age_bounds_ms[] = {1e3, 1e4, 6e4, 6e5, 3.6e6, 8.64e7, 6.048e8, 3.1536e10};

#define GC_BUCKETS 35 // none, up to each power of two, and unknown

struct bucket {
    double blocks, bytes;
};

struct census {
    uint32_t site;
    struct bucket sizes[63], ages[COUNT_OF(age_bounds_ms)]; // sizes up to each power of two
    struct bucket gc_ages[GC_BUCKETS];
    struct epochs epochs;
};

static void add(struct bucket *bucket, const struct live_block *block)
{
    bucket->blocks += block->weight;
    bucket->bytes += block->weight * (double)block->size;
}

static size_t gc_bucket(int64_t age)
{
    size_t bucket = 0;
    while (age > (1LL << bucket) / 2)
        bucket++;
    return age < 0 ? GC_BUCKETS - 1 : bucket;
}

static void count_block(void *context, const struct live_block *block)
{
    struct census *census = context;
    if (block->site != census->site || !block->counted)
        return;
    size_t size = 0, age = 0;
    while (size + 1 < COUNT_OF(census->sizes) && block->size > 1ULL << size)
        size++;
    while (age + 1 < COUNT_OF(census->ages) && block->age_ms > age_bounds_ms[age])
        age++;
    add(&census->sizes[size], block);
    add(&census->ages[age], block);
    add(&census->gc_ages[gc_bucket(epochs_age(&census->epochs, block->born))], block);
}

static union cell limit_of(const struct column *bound, size_t bucket)
{
    if (bound == &age_bound)
        return (union cell)REAL(age_bounds_ms[bucket]);
    if (bound == &gc_bound)
        return (union cell)NUMBER(bucket == GC_BUCKETS - 1 ? UNKNOWN : (1LL << bucket) / 2);
    return (union cell)NUMBER(1ULL << bucket);
}

static struct table *histogram(struct table *table, const struct column *bound, const struct bucket *buckets,
                               size_t count)
{
    struct table *rows = table_nested(table);
    table_add_columns(rows, bound, 1);
    table_add_columns(rows, amounts, COUNT_OF(amounts));
    for (size_t i = 0; i < count; i++)
        if (buckets[i].blocks > 0)
            TABLE_ROW(rows, limit_of(bound, i), NUMBER(llround(buckets[i].blocks)),
                      NUMBER(llround(buckets[i].bytes)));
    return rows;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    const struct target *target = request->target;
    uint64_t id = 0;
    bool is_number = parse_number(request->args[0], UINT32_MAX, &id);
    const struct site_stats *site = is_number ? stats_site(&target->snapshot.stats, (uint32_t)id) : NULL;
    if (!site)
        return error_usage(err, "there is no site '%s'", request->args[0]) ||
               error_remedy(err, "`sites` lists their ids");
    table->full = true;
    table_add_columns(table, histograms, COUNT_OF(histograms));
    bool collects = target->trace && target->trace->scripts.collections.root;
    if (collects)
        table_add_columns(table, &gc_histogram, 1);
    sites_add_row(table, site);
    if (site->managed)
        return true;
    if (!target->trace || target->trace->released || target->inspection->left) {
        table_note(table, "single blocks are known only while attached");
        return true;
    }
    struct census census = {.site = site->id};
    // The agent notes collections only where a script allocates.
    const struct frame *blamed = stack_blamed(site->stack);
    if (collects && blamed && blamed->script)
        epochs_read(target->trace, &census.epochs);
    bool done = counter_reader_each_block(target->trace->counter_reader, count_block, &census);
    vec_deinit(&census.epochs.log);
    if (!done)
        return error_cancelled(err);
    union cell *cells = table_row(table, 0) + SITE_COLUMNS;
    cells[0].table = histogram(table, &size_bound, census.sizes, COUNT_OF(census.sizes));
    cells[1].table = histogram(table, &age_bound, census.ages, COUNT_OF(census.ages));
    if (collects)
        cells[2].table = histogram(table, &gc_bound, census.gc_ages, GC_BUCKETS);
    return true;
}

static const struct command site = {
    .name = "site",
    .arguments = "ID",
    .help = "one site: its stack, and its live blocks by size and age",
    .topic = TOPIC_SITES,
    .flags = NEEDS_COUNTS | RECORD | SUMS,
    .min_args = 1,
    COLUMNS(site_columns),
    .run = run,
};
REGISTER(commands, site);
