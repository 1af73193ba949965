// The tables of `meminspect share PID`.
#include "base/clock.h"
#include "base/page.h"
#include "base/progress.h"
#include "base/units.h"
#include "commands/pages/pages.h"
#include "report/query.h"

#define PAIRS_SHOWN 25

static const struct column member_columns[] = {
    {.key = "pid", .title = "PID", .type = COLUMN_ID},
    {.key = "parent", .title = "PARENT", .type = COLUMN_ID},
    {.key = "rss_bytes", .title = "RSS", .type = COLUMN_BYTES},
    {.key = "pss_bytes", .title = "PSS", .type = COLUMN_BYTES},
    {.key = "private_bytes", .title = "PRIVATE", .type = COLUMN_BYTES},
    {.key = "shared_bytes", .title = "SHARED", .type = COLUMN_BYTES},
    {.key = "swap_bytes", .title = "SWAP", .type = COLUMN_BYTES},
    {.key = "command", .title = "COMMAND", .type = COLUMN_TEXT},
    {.key = "agent_bytes", .title = "AGENT", .type = COLUMN_BYTES, .detail = true},
    {.key = "family_bytes", .title = "FAMILY", .type = COLUMN_BYTES, .detail = true},
    {.key = "worker_bytes", .title = "WORKER", .type = COLUMN_BYTES, .detail = true},
    {.key = "shares", .title = "SHARES", .type = COLUMN_TABLE, .detail = true},
};

// All but the first are also the columns of `shares`.
static const struct column pair_columns[] = {
    {.key = "pid", .title = "PID", .type = COLUMN_ID},
    {.key = "with", .title = "WITH", .type = COLUMN_ID},
    {.key = "shared_bytes", .title = "SHARED", .type = COLUMN_BYTES},
};

static const struct column total_columns[] = {
    {.key = "rss_bytes", .title = "RSS, added up", .type = COLUMN_BYTES},
    {.key = "family_bytes", .title = "True total", .type = COLUMN_BYTES},
    {.key = "worker_bytes", .title = "One more worker", .type = COLUMN_BYTES},
};

static void add_members(struct group_tables *tables, const struct group *group)
{
    struct table *table = &tables->members;
    uint64_t family_bytes = group_total_bytes(group), cost = 0, rss_bytes = 0;
    int64_t worker_bytes = group_worker_bytes(group, &cost) ? (int64_t)cost : UNKNOWN;
    vec_each (member, &group->members) {
        const struct mapping_usage *usage = &member->usage;
        struct table *shares = group->exact ? table_nested(table) : NULL;
        if (shares)
            table_add_columns(shares, pair_columns + 1, COUNT_OF(pair_columns) - 1);
        TABLE_ROW(table, NUMBER(member->pid), NUMBER(member->parent), NUMBER(usage->rss_bytes),
                  NUMBER(usage->pss_bytes), NUMBER(usage->private_bytes), NUMBER(usage->shared_bytes),
                  NUMBER(usage->swap_bytes), TEXT(member->command), NUMBER(member->agent_bytes),
                  NUMBER(family_bytes), NUMBER(worker_bytes), {.table = shares});
        rss_bytes += usage->rss_bytes;
    }
    table->total_rows = table_rows(table);
    TABLE_ROW(&tables->totals, NUMBER(rss_bytes), NUMBER(family_bytes), NUMBER(worker_bytes));
}

static struct table *shares_of(const struct group_tables *tables, size_t member)
{
    return table_row(&tables->members, member)[COUNT_OF(member_columns) - 1].table;
}

static bool add_pairs(struct group_tables *tables, const struct group *group)
{
    const struct member *members = group->members.items;
    for (size_t a = 0; a < group->members.count; a++) {
        if (!progress_step("comparing pages", a, group->members.count))
            return false;
        for (size_t b = a + 1; b < group->members.count; b++) {
            uint64_t bytes = frame_set_common(&members[a].frames, &members[b].frames) * page_bytes();
            TABLE_ROW(&tables->pairs, NUMBER(members[a].pid), NUMBER(members[b].pid), NUMBER(bytes));
            TABLE_ROW(shares_of(tables, a), NUMBER(members[b].pid), NUMBER(bytes));
            TABLE_ROW(shares_of(tables, b), NUMBER(members[a].pid), NUMBER(bytes));
        }
    }
    query_apply(&(struct query){.limit = PAIRS_SHOWN, .order = &pair_columns[2]}, &tables->pairs);
    if (tables->pairs.total_rows > PAIRS_SHOWN)
        table_note(&tables->pairs, "these are the largest of %zu pairs; --format json has them all",
                   tables->pairs.total_rows);
    tables->pairs.total_rows = table_rows(&tables->pairs);
    return true;
}

static void add_notes(struct table *table, const struct group *group)
{
    table->estimated = !group->exact;
    table->incomplete = group->missing.count != 0;
    if (!group->exact)
        table_note(table,
                   "this is private against shared with anyone, and the total is the sum of PSS: only with "
                   "CAP_SYS_ADMIN (sudo) does the kernel tell who shares with whom");
    vec_each (reason, &group->missing)
        table_note(table, "left out: %s", *reason);
    vec_each (member, &group->members) {
        if (member->agent_bytes)
            table_note(table, "our agent's %s in pid %d is left out",
                       format_size((double)member->agent_bytes).text, member->pid);
        if (member->usage.hugetlb_private_bytes + member->usage.hugetlb_shared_bytes)
            table_note(table, "reserved huge pages are in no RSS or PSS%s",
                       group->exact ? ", but in the pairs and the total" : "");
    }
}

bool group_tables_fill(struct group_tables *tables, const struct group *group)
{
    *tables = (struct group_tables){
        .members = {.report = "share", .pid = group->members.items[0].pid, .time_ms = clock_wall_ms()},
        .totals.record = true,
    };
    table_add_columns(&tables->members, member_columns, COUNT_OF(member_columns));
    table_add_columns(&tables->pairs, pair_columns, COUNT_OF(pair_columns));
    table_add_columns(&tables->totals, total_columns, COUNT_OF(total_columns));
    add_members(tables, group);
    add_notes(&tables->members, group);
    return !group->exact || add_pairs(tables, group);
}

void group_tables_deinit(struct group_tables *tables)
{
    table_deinit(&tables->members);
    table_deinit(&tables->pairs);
    table_deinit(&tables->totals);
}
