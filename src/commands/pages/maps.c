#include "analysis/mapping_uses.h"
#include "base/units.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "commands/pages/pages.h"
#include "report/command.h"

static const struct column columns[] = {
    START_COLUMN,
    {.key = "end",
     .title = "END",
     .type = COLUMN_ADDRESS,
     .detail = true,
     .help = "the first address after it"},
    {.key = "permissions",
     .title = "PERM",
     .type = COLUMN_TEXT,
     .help = "read, write, execute; private or shared"},
    MAPPING_SIZE_COLUMN,
    {.key = "rss_bytes", .title = "RSS", .type = COLUMN_BYTES, .words = "resident", .help = "resident"},
    {.key = "pss_bytes",
     .title = "PSS",
     .type = COLUMN_BYTES,
     .help = "resident, with each page divided among those who map it"},
    {.key = "private_bytes",
     .title = "PRIVATE",
     .type = COLUMN_BYTES,
     .help = "resident, and mapped here alone"},
    {.key = "shared_bytes",
     .title = "SHARED",
     .type = COLUMN_BYTES,
     .help = "resident, and mapped elsewhere too"},
    {.key = "swap_bytes", .title = "SWAP", .type = COLUMN_BYTES, .help = "swapped out"},
    {.key = "huge_bytes",
     .title = "HUGE",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "resident in transparent huge pages"},
    {.key = "hugetlb_bytes",
     .title = "HUGETLB",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "in reserved huge pages, which RSS leaves out"},
    MAPPING_NAME_COLUMN,
    {.key = "use",
     .title = "USE",
     .type = COLUMN_TEXT,
     .help = "arena, large block, malloc metadata or stack; several where the kernel has merged mappings"},
};

static void add_row(struct table *table, const struct mapping *mapping, const struct mapping_usage *usage,
                    const struct mapping_uses *uses)
{
    scoped_free char *use = mapping_uses_describe(uses, mapping);
    uint64_t hugetlb_bytes = usage->hugetlb_private_bytes + usage->hugetlb_shared_bytes;
    TABLE_ROW(table, NUMBER(mapping->start), NUMBER(mapping->end),
              TEXT(table_text(table, "%c%c%c%c", "-r"[mapping->readable], "-w"[mapping->writable],
                              "-x"[mapping->executable], "ps"[mapping->shared])),
              NUMBER(mapping->end - mapping->start), NUMBER(usage->rss_bytes), NUMBER(usage->pss_bytes),
              NUMBER(usage->private_bytes), NUMBER(usage->shared_bytes), NUMBER(usage->swap_bytes),
              NUMBER(usage->huge_bytes), NUMBER(hugetlb_bytes),
              TEXT(table_text(table, "%s%s", mapping_name(mapping), mapping->deleted ? " (deleted)" : "")),
              TEXT(use ? table_copy_text(table, use) : NULL));
    if (hugetlb_bytes)
        table_note(table, "reserved huge pages are in no RSS; `maps by hugetlb` shows them");
}

static void add_rows(struct table *table, struct target *target, const struct inventory *inventory, bool ours)
{
    const struct mapping_uses *uses = mapping_uses_of(target, &inventory->smaps.maps);
    uint64_t agent_bytes = 0;
    vec_each (mapping, &inventory->smaps.maps.list) {
        const struct mapping_usage *usage = smaps_usage(&inventory->smaps, mapping);
        if (inventory_is_ours(inventory, mapping) == ours)
            add_row(table, mapping, usage, uses);
        else
            agent_bytes += usage->rss_bytes;
    }
    if (!ours && inventory->ours.count)
        table_note(table, "our agent's %s is left out; `maps agent` shows it",
                   format_size((double)agent_bytes).text);
}

void maps_table(struct table *table, struct target *target, const struct inventory *inventory)
{
    table_add_columns(table, columns, COUNT_OF(columns));
    add_rows(table, target, inventory, false);
}

// A core does not tell whether a file is mapped shared, or anything about pages that it leaves to the file.
static void forget_unsaved(struct table *table, const struct smaps *smaps, const struct modules *modules)
{
    static const char *const unknown[] = {"pss_bytes",  "private_bytes", "shared_bytes",
                                          "swap_bytes", "huge_bytes",    "hugetlb_bytes"};
    for (size_t row = 0; row < table_rows(table); row++) {
        union cell *cells = table_row(table, row);
        const struct mapping *mapping =
            maps_find(&smaps->maps, (uint64_t)cells[table_column(table, "start")].number);
        union cell *permissions = &cells[table_column(table, "permissions")],
                   *rss = &cells[table_column(table, "rss_bytes")];
        for (size_t i = 0; i < COUNT_OF(unknown); i++)
            cells[table_column(table, unknown[i])].number = UNKNOWN;
        if (mapping->inode)
            permissions->text = table_text(table, "%.3s?", permissions->text);
        if (mapping->inode && (!rss->number || !(mapping->shared || modules_at(modules, mapping->start))))
            rss->number = UNKNOWN;
    }
}

static bool take_saved(struct inventory *inventory, const struct memory *memory, struct error *err)
{
    *inventory = (struct inventory){0};
    if (!memory_usage(memory, &inventory->smaps, err))
        return false;
    agent_mappings_find(&inventory->smaps.maps, &inventory->ours);
    return true;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    scoped_inventory struct inventory inventory;
    struct target *target = request->target;
    bool saved = target_can(target, TARGET_SAVED);
    if (saved ? !take_saved(&inventory, &target->modules.memory, err)
              : !inventory_take(&inventory, &target->process, INVENTORY_USAGE, err))
        return false;
    add_rows(table, target, &inventory, request_has(request, "agent"));
    if (saved)
        forget_unsaved(table, &inventory.smaps, &target->modules);
    table_note_residency(table, target);
    return true;
}

static const struct command maps = {
    .name = "maps",
    .arguments = "[agent]",
    .help = "each mapping's size, and how much of it is resident, private, shared and swapped",
    .topic = TOPIC_PAGES,
    .flags = NEEDS_MEMORY,
    .keywords = "agent",
    .sort = "rss_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, maps);
