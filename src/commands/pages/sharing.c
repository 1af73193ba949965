#include "base/units.h"
#include "commands/columns.h"
#include "commands/pages/pages.h"
#include "report/command.h"

#include <ctype.h>
#include <limits.h>

static const struct column columns[] = {
    START_COLUMN,
    MAPPING_SIZE_COLUMN,
    {.key = "mapped_bytes",
     .title = "MAPPED",
     .type = COLUMN_BYTES,
     .words = "rss resident",
     .help = "in memory; the zero page does not count"},
    {.key = "shared_bytes",
     .title = "SHARED",
     .type = COLUMN_BYTES,
     .help = "of that, what the other process maps too"},
    {.key = "unshared_bytes",
     .title = "UNSHARED",
     .type = COLUMN_BYTES,
     .words = "private",
     .help = "and the rest"},
    {.key = "swap_bytes",
     .title = "SWAP",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "swapped out: neither mapped nor shared"},
    {.key = "zero_bytes",
     .title = "ZERO",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "read but never written, which takes no memory"},
    {.key = "huge_bytes",
     .title = "HUGE",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "mapped in huge pages"},
    {.key = "shared_with",
     .title = "WITH",
     .type = COLUMN_TEXT,
     .help = "the other process's pid, or `anyone`"},
    MAPPING_NAME_COLUMN,
};

static void add_notes(struct table *table, const struct sharing *sharing, const struct sharing_stats *total)
{
    table_note(table, "pid %d shares %s of its %s with %s", sharing->inventory.pid,
               format_size((double)total->shared_bytes).text, format_size((double)total->mapped_bytes).text,
               sharing->with ? table_text(table, "pid %d", sharing->with) : "other processes");
    if (!sharing->inventory.exact)
        table_note(table, "this is private against shared with anyone: only with CAP_SYS_ADMIN (sudo) does "
                          "the kernel tell with whom");
    if (total->swap_bytes)
        table_note(table, "another %s is swapped out, and counts as neither mapped nor shared",
                   format_size((double)total->swap_bytes).text);
    if (sharing->inventory.ours.count)
        table_note(table, "our agent's mappings are left out; `maps agent` shows them");
}

static void add_rows(struct table *table, const struct sharing *sharing)
{
    const char *with = sharing->with ? table_text(table, "%d", sharing->with) : "anyone";
    struct sharing_stats total = {0};
    vec_each (mapping, &sharing->inventory.smaps.maps.list) {
        if (inventory_is_ours(&sharing->inventory, mapping))
            continue;
        struct sharing_stats row = {0};
        sharing_count(sharing, mapping, &row);
        TABLE_ROW(table, NUMBER(mapping->start), NUMBER(row.size_bytes), NUMBER(row.mapped_bytes),
                  NUMBER(row.shared_bytes), NUMBER(row.mapped_bytes - row.shared_bytes),
                  NUMBER(row.swap_bytes),
                  NUMBER(sharing->inventory.scanned ? (int64_t)row.zero_bytes : UNKNOWN),
                  NUMBER(sharing->inventory.scanned ? (int64_t)row.huge_bytes : UNKNOWN), TEXT(with),
                  TEXT(table_copy_text(table, mapping_name(mapping))));
        total.mapped_bytes += row.mapped_bytes;
        total.shared_bytes += row.shared_bytes;
        total.swap_bytes += row.swap_bytes;
    }
    add_notes(table, sharing, &total);
}

void sharing_table(struct table *table, const struct sharing *sharing)
{
    table_add_columns(table, columns, COUNT_OF(columns));
    add_rows(table, sharing);
}

pid_t sharing_default_peer(const struct process *process)
{
    struct process_stat stat;
    SCOPED(process_close) struct process parent = {.dir = -1, .pidfd = -1};
    scoped_pagemap struct pagemap pagemap = {.fd = -1};
    bool readable = process_stat(process, &stat) && process_open(&parent, stat.parent, ERROR_LOGGED) &&
                    pagemap_open(&pagemap, &parent, ERROR_LOGGED);
    return readable ? parent.pid : SHARING_ANYONE;
}

// "with" is also filler, as in `sharing with their full names`.
static bool find_peer(const struct request *request, pid_t *peer, struct error *err)
{
    *peer = sharing_default_peer(&request->target->process);
    if (request_has(request, "anyone"))
        *peer = SHARING_ANYONE;
    for (size_t i = 0; (i = request_find(request, i, "with")) < request->arg_count; i++) {
        const char *next = i + 1 < request->arg_count ? request->args[i + 1] : "";
        if (isalpha((unsigned char)*next))
            continue;
        uint64_t pid = 0;
        if (!parse_number(next, INT_MAX, &pid) || !pid)
            return error_usage(err, "`with` needs a pid after it, as in `sharing with 4182`");
        *peer = (pid_t)pid;
    }
    return true;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    pid_t peer = 0;
    scoped_sharing struct sharing sharing = {0};
    if (!find_peer(request, &peer, err) || !sharing_measure(&sharing, &request->target->process, peer, err))
        return false;
    add_rows(table, &sharing);
    scoped_vec pid_list children = {0};
    process_children(&request->target->process, &children);
    if (children.count && sharing.inventory.exact && !request_has(request, "with"))
        table_note(table, "to compare it with a child, say `sharing with %d`", children.items[0]);
    return true;
}

static const struct command sharing = {
    .name = "sharing",
    .arguments = "[with PID]",
    .help = "how much of each mapping is shared with the parent, or another process",
    .topic = TOPIC_PAGES,
    .flags = NEEDS_PROCESS,
    .keywords = "anyone parent",
    .numbered = "with",
    .sort = "mapped_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, sharing);
