// The Sites view: stacks, and their sums by function, file and module.
#include "commands/sites/sites.h"
#include "analysis/site_groups.h"
#include "tui/recent.h"
#include "tui/views/no_sites.h"
#include "tui/views/site_detail.h"

#include <math.h>
#include <string.h>

#define SITE_KEYS_SHOWN                                                                                \
    "location superseded live_bytes live_blocks growth_bytes_per_s kind allocs total_bytes temporary " \
    "peak_bytes frees at_peak_bytes mean_life_ms max_life_ms id"
#define SPARKED_SITES_MAX 1000 // of a recording, where each is a query

static enum grouping grouping_of(const char *word)
{
    enum grouping grouping = PER_FUNCTION;
    grouping_parse(word, &grouping, ERROR_LOGGED);
    return grouping;
}

// For the sparklines. Its words: `sites per` and the grouping.
static void *fetch_groups(const struct fetch_context *context)
{
    struct site_groups *groups = xcalloc(1, sizeof *groups);
    site_groups_find(groups, &context->target->snapshot.stats, grouping_of(context->words[2]));
    return groups;
}

static void discard_groups(void *groups)
{
    site_groups_deinit(groups);
    free(groups);
}

// The series all end now, but may differ in length.
static size_t group_spark(const struct fetch_context *context, double *values)
{
    const struct site_group *group =
        site_groups_get(context->data, cell_at(context->table, context->row, "name").text,
                        cell_at(context->table, context->row, "kind").text);
    double sums[SPARK_POINTS] = {0};
    size_t longest = 0;
    if (!group || (!target_can(context->target, TARGET_LIVE) && group->sites.count > SPARKED_SITES_MAX))
        return 0;
    vec_each (site, &group->sites) {
        size_t count = recent_site(context->target, *site, values, SPARK_POINTS);
        for (size_t i = 0; i < count; i++)
            sums[SPARK_POINTS - count + i] += isfinite(values[i]) ? values[i] : 0;
        longest = MAX(longest, count);
    }
    memcpy(values, sums + SPARK_POINTS - longest, longest * sizeof *values);
    return longest;
}

// Its words: the grouping, a group's name, and its kind.
static void *fetch_members(const struct fetch_context *context)
{
    char *const *words = context->words;
    table_add_columns(context->table, site_columns, SITE_COLUMNS);
    table_pack(context->table);
    vec_each (site, &context->target->snapshot.stats.sites)
        if (strcmp(site_kind_name(site), words[2]) == 0 &&
            strcmp(site_group_name(grouping_of(words[0]), site->stack), words[1]) == 0)
            sites_add_row(context->table, site);
    return NULL;
}

static const struct view_key keys[] = {
    {.key = 'J', .name = "J K", .help = "show the source of another frame", .press = site_press_frame},
    {.key = 'K', .press = site_press_frame},
};

#define WITH_SITES                                                                                         \
    .refresh = REFRESH_ON_TICK, KEYS(keys), SITE_DETAIL, .draw_detail = site_draw_detail,                  \
    .empty = "Nothing has been allocated since the attach or the last reset. Sites appear as the process " \
             "allocates."
#define SITE_ROWS                                                                                         \
    WITH_SITES, .sort = "live_bytes", .identity = "id", .columns = SITE_KEYS_SHOWN, .opens = &site_panel, \
                .spark = site_spark

// A panel of sums, and the panel of sites that each sum opens.
#define GROUPED(id, grouping)                                                                             \
    static const struct panel_kind id##_members = {                                                       \
        .title = "sites of", .words = grouping " {name} {kind}", SITE_ROWS, .fetch = fetch_members};      \
    static const struct panel_kind id = {                                                                 \
        .title = "by " grouping,                                                                          \
        .command = "sites per " grouping,                                                                 \
        WITH_SITES,                                                                                       \
        .sort = "live_bytes",                                                                             \
        .identity = "name kind",                                                                          \
        .columns =                                                                                        \
            "name live_bytes live_blocks growth_bytes_per_s kind sites at_peak_bytes allocs total_bytes " \
            "temporary frees",                                                                            \
        .opens = &id##_members,                                                                           \
        .fetch = fetch_groups,                                                                            \
        .discard = discard_groups,                                                                        \
        .spark = group_spark}

static const struct panel_kind by_stack = {
    .title = "by stack", .command = "sites", SITE_ROWS, .fetch = no_sites_fetch, .draw_empty = no_sites_draw};
GROUPED(by_function, "function");
GROUPED(by_file, "file");
GROUPED(by_module, "module");
static const struct panel_kind at_peak = {
    .title = "at the peak",
    .command = "sites peak",
    WITH_SITES,
    .sort = "at_peak_bytes",
    .identity = "id",
    .columns = "location at_peak_bytes share_percent live_bytes kind peak_bytes allocs total_bytes id",
    .opens = &site_panel,
    .spark = site_spark,
};

static const struct view sites = {
    .name = "Sites",
    .digit = 1,
    .help = "which stacks, functions, files and modules hold the memory",
    PANELS(&by_stack, &by_function, &by_file, &by_module, &at_peak),
};
REGISTER(views, sites);
