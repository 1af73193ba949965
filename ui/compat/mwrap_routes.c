// The routes that are mwrap's own: ctl, each and at. Its reset and trim are our commands of those names.
#include "base/units.h"
#include "commands/sites/sites.h"
#include "http/commands.h"
#include "http/reply.h"
#include "http/router.h"
#include "trace/counters/counter_reader.h"

#include <string.h>

#define LISTED_BLOCKS_MAX 100000

static void answer_ctl(struct exchange *exchange, const char *rest)
{
    (void)rest;
    const char *depth = exchange_header(exchange, "X-Mwrap-BT");
    if (!depth) {
        reply_fail(exchange, MHD_HTTP_BAD_REQUEST, "send the new depth in a header, as in `X-Mwrap-BT: 10`");
        return;
    }
    scoped_words word_list words = {0};
    vec_push(&words, xstrdup("bt"));
    vec_push(&words, xstrdup(depth));
    commands_run(exchange, &words);
}

static const struct route ctl_route = {
    .path = "ctl", .scope = AT_PROCESS, .post = true, .answer = answer_ctl};
REGISTER(routes, ctl_route);

// Every site, named `report`. False after answering.
static bool list_sites(struct exchange *exchange, const char *report, struct table *table)
{
    struct error err;
    exchange->report = report;
    target_sample(exchange->target);
    if (!commands_report(exchange, "sites", table, &err))
        return reply_error(exchange, &err);
    table->report = report;
    return true;
}

static void query_and_send(struct exchange *exchange, struct table *table, const struct command *shape)
{
    struct query query = {.limit = commands_default_limit(exchange),
                          .order = table->columns.items[table_column(table, shape->sort)],
                          .full = true};
    struct vocabulary vocabulary = command_vocabulary(shape);
    scoped_words word_list words = {0};
    struct error err;
    if (!commands_query_words(exchange, &words))
        return;
    if (query_parse(&query, words.items, words.count, &vocabulary, table, &err) &&
        (query_apply(&query, table) || error_cancelled(&err)))
        reply_table(exchange, table, shape);
    else
        reply_error(exchange, &err);
}

static void keep_above(struct table *table, uint64_t min_bytes)
{
    size_t width = table->columns.count, kept = 0;
    int total = table_column(table, "total_bytes");
    for (size_t row = 0; row < table_rows(table); row++)
        if ((uint64_t)table_row(table, row)[total].number > min_bytes)
            memmove(table_row(table, kept++), table_row(table, row), width * sizeof(union cell));
    table->cells.count = kept * width;
    table->total_rows = kept;
}

static void answer_each (struct exchange *exchange, const char *rest)
{
    static const struct command shape = {.sort = "total_bytes", COLUMNS(site_columns)};
    scoped_table struct table table = {0};
    uint64_t min_bytes = 0;
    struct error err;
    if (*rest && !parse_size(rest, &min_bytes, &err)) {
        reply_error(exchange, &err);
    } else if (list_sites(exchange, "each", &table)) {
        keep_above(&table, min_bytes);
        query_and_send(exchange, &table, &shape);
    }
}

static const struct route each_route = {
    .path = "each", .scope = AT_PROCESS, .open = true, .answer = answer_each};
REGISTER(routes, each_route);

static const struct column block_columns[] = {
    {.key = "address", .title = "ADDRESS", .type = COLUMN_ADDRESS, .help = "where the block starts"},
    {.key = "size_bytes",
     .title = "SIZE",
     .type = COLUMN_BYTES,
     .words = "size",
     .help = "what was asked for"},
    {.key = "age_ms", .title = "AGE", .type = COLUMN_MS, .words = "age", .help = "since it was allocated"},
    {.key = "site", .title = "SITE", .type = COLUMN_ID, .help = "its site's id"},
};

struct collector {
    struct map sites; // the ids that were asked for
    struct table *table;
};

static void collect(void *context, const struct live_block *block)
{
    struct collector *collector = context;
    if (!block->counted || !map_get(&collector->sites, block->site))
        return;
    if (table_rows(collector->table) < LISTED_BLOCKS_MAX)
        TABLE_ROW(collector->table, NUMBER(block->address), NUMBER(block->size), REAL(block->age_ms),
                  NUMBER(block->site));
    else
        collector->table->incomplete = true;
}

// `name` is a site's id, or a location, which several sites may have.
static bool collect_blocks(struct exchange *exchange, const char *name, struct table *table)
{
    const struct target *target = exchange->target;
    struct collector collector = {.table = table};
    uint64_t id = 0;
    bool by_id = parse_number(name, UINT32_MAX, &id);
    vec_each (site, &target->snapshot.stats.sites)
        if (by_id ? site == stats_site(&target->snapshot.stats, (uint32_t)id)
                  : strcmp(stack_location(site->stack), name) == 0)
            map_put(&collector.sites, site->id, site);
    bool found = collector.sites.count, attached = target->trace && !exchange->inspection->left;
    bool done =
        found && attached && counter_reader_each_block(target->trace->counter_reader, collect, &collector);
    map_deinit(&collector.sites);
    if (!found)
        return reply_fail(exchange, MHD_HTTP_NOT_FOUND, "there is no site '%s'; give an id or a location",
                          name);
    return done || reply_fail(exchange, MHD_HTTP_CONFLICT,
                              attached ? "cancelled" : "single blocks are known only while attached");
}

static void answer_at(struct exchange *exchange, const char *rest)
{
    static const struct command shape = {.sort = "age_ms", COLUMNS(block_columns)};
    scoped_table struct table sites = {0};
    if (!list_sites(exchange, "at", &sites))
        return;
    scoped_table struct table table = {.report = "at", .pid = sites.pid, .time_ms = sites.time_ms};
    table_add_columns(&table, block_columns, COUNT_OF(block_columns));
    if (!collect_blocks(exchange, rest, &table))
        return;
    if (table.incomplete)
        table_note(&table, "these are only %s of its blocks", format_count(LISTED_BLOCKS_MAX).text);
    if (sites.estimated || sites.incomplete)
        table_note(&table, "blocks that were not sampled, or were dropped, are missing");
    table.incomplete |= sites.estimated || sites.incomplete;
    query_and_send(exchange, &table, &shape);
}

static const struct route at_route = {.path = "at", .scope = AT_PROCESS, .open = true, .answer = answer_at};
REGISTER(routes, at_route);
