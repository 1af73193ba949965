// The Sites view: stacks, and their sums by function, file and module.
#include "commands/sites/sites.h"
#include "base/checked.h"
#include "base/progress.h"
#include "commands/columns.h"
#include "tui/recent.h"
#include "tui/views/no_sites.h"
#include "tui/views/site_detail.h"

#include <math.h>
#include <string.h>

#define SITE_KEYS_SHOWN                                                                                \
    "location superseded live_bytes live_blocks growth_bytes_per_s kind allocs total_bytes temporary " \
    "peak_bytes frees at_peak_bytes mean_life_ms max_life_ms id"
#define SPARKED_SITES_MAX 1000 // of a recording, where each is a query

// Each is the first word of its panels.
#define BY_FUNCTION "function"
#define BY_FILE "file"
#define BY_MODULE "module"

struct group {
    struct site_stats sum; // with the id of its largest site
    int64_t largest_bytes;
    const char *name;
    VEC(uint32_t) sites;
};

struct groups {
    VEC(struct group *) all;
    struct map by_name;
};

static const struct column group_columns[] = {
    {.key = "name", .title = "NAME", .type = COLUMN_TEXT, .help = "of the frame that is blamed"},
    SITE_KIND_COLUMN,
    {.key = "sites", .title = "SITES", .type = COLUMN_COUNT, .help = "stacks that are summed here"},
    {.key = "id", .title = "ID", .type = COLUMN_ID},
    {.key = "group", .title = "", .type = COLUMN_ID},
};

static const char *const summed_keys[] = {"live_bytes", "live_blocks", "growth_bytes_per_s", "total_bytes",
                                          "allocs",     "frees",       "temporary",          "at_peak_bytes"};

static const char *group_name(const char *grouping, struct stack *stack)
{
    const struct frame *frame = stack_blamed(stack) ?: &(struct frame){0};
    if (strcmp(grouping, BY_FUNCTION) == 0)
        return frame->function ?: stack_location(stack);
    if (strcmp(grouping, BY_FILE) == 0)
        return frame->file ?: "(no file known)";
    return frame->module ?: frame->script ? "(script)" : "(no module)";
}

static struct group *group_of(struct groups *groups, const char *name, bool mapping)
{
    uint64_t key = map_hash(0, name, strlen(name)) + mapping;
    struct group *group = map_get(&groups->by_name, key);
    if (!group) {
        map_put(&groups->by_name, key, group = xcalloc(1, sizeof *group));
        *group = (struct group){.sum.mapping = mapping, .name = name, .largest_bytes = INT64_MIN};
        vec_push(&groups->all, group);
    }
    return group;
}

static void add_site(struct group *group, const struct site_stats *site)
{
    struct site_stats *sum = &group->sum;
    sum->id = site->live_bytes > group->largest_bytes ? site->id : sum->id;
    group->largest_bytes = MAX(group->largest_bytes, site->live_bytes);
    sum->live_bytes = checked_add(sum->live_bytes, site->live_bytes);
    sum->live_blocks = checked_add(sum->live_blocks, site->live_blocks);
    sum->growth_bytes_per_s += site->growth_bytes_per_s;
    sum->total_bytes = checked_add(sum->total_bytes, site->total_bytes);
    sum->allocs = checked_add(sum->allocs, site->allocs);
    sum->frees = checked_add(sum->frees, site->frees);
    sum->temporary = checked_add(sum->temporary, site->temporary);
    sum->at_peak_bytes = checked_add(sum->at_peak_bytes, site->at_peak_bytes);
    vec_push(&group->sites, site->id);
}

static void *fetch_groups(const struct fetch_context *context)
{
    const struct stats *stats = &context->target->snapshot.stats;
    struct table *table = context->table;
    struct groups *groups = xcalloc(1, sizeof *groups);
    for (size_t i = 0; i < stats->sites.count && progress_step("naming stacks", i, stats->sites.count); i++) {
        const struct site_stats *site = &stats->sites.items[i];
        add_site(group_of(groups, group_name(context->words[0], site->stack), site->mapping), site);
    }
    table_add_columns(table, group_columns, COUNT_OF(group_columns));
    for (size_t i = 0; i < COUNT_OF(summed_keys); i++)
        for (size_t j = 0; j < SITE_COLUMNS; j++)
            table_add_columns(table, &site_columns[j], strcmp(site_columns[j].key, summed_keys[i]) == 0);
    vec_each (group, &groups->all) {
        const struct site_stats *sum = &(*group)->sum;
        TABLE_ROW(table, TEXT((*group)->name), TEXT(site_kind_name(sum)), NUMBER((*group)->sites.count),
                  NUMBER(sum->id), NUMBER(group - groups->all.items), NUMBER(sum->live_bytes),
                  NUMBER(sum->live_blocks), REAL(sum->growth_bytes_per_s), NUMBER(sum->total_bytes),
                  NUMBER(sum->allocs), NUMBER(sum->frees), NUMBER(sum->temporary),
                  NUMBER(sum->at_peak_bytes));
    }
    return groups;
}

static void discard_groups(void *data)
{
    scoped_free struct groups *groups = data;
    vec_each (group, &groups->all) {
        vec_deinit(&(*group)->sites);
        free(*group);
    }
    vec_deinit(&groups->all);
    map_deinit(&groups->by_name);
}

// The series all end now, but may differ in length.
static size_t group_spark(const struct fetch_context *context, double *values)
{
    const struct groups *groups = context->data;
    const struct group *group = groups->all.items[cell_at(context->table, context->row, "group").number];
    double sums[SPARK_POINTS] = {0};
    size_t longest = 0;
    if (!target_can(context->target, TARGET_LIVE) && group->sites.count > SPARKED_SITES_MAX)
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
    vec_each (site, &context->target->snapshot.stats.sites)
        if (strcmp(site_kind_name(site), words[2]) == 0 &&
            strcmp(group_name(words[0], site->stack), words[1]) == 0)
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
        .words = grouping,                                                                                \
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
GROUPED(by_function, BY_FUNCTION);
GROUPED(by_file, BY_FILE);
GROUPED(by_module, BY_MODULE);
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
