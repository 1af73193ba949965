#include "pages/dump.h"

#include "base/page.h"
#include "report/command.h"

static const struct column columns[] = {
    {.key = "directory",
     .title = "DIRECTORY",
     .type = COLUMN_TEXT,
     .help = "for `meminspect share -r REF -t TARGET`"},
    {.key = "mappings", .title = "MAPPINGS", .type = COLUMN_COUNT, .help = "how many were written"},
    {.key = "mapped_bytes", .title = "MAPPED", .type = COLUMN_BYTES, .help = "the memory that it describes"},
};

static bool run(const struct request *request, struct table *table, struct error *err)
{
    scoped_inventory struct inventory inventory;
    if (!dump_write(&inventory, &request->target->process, request->args[0], err))
        return false;
    size_t mappings = 0, pages = 0;
    vec_each (mapping, &inventory.smaps.maps.list)
        mappings += !inventory_is_ours(&inventory, mapping);
    vec_each (entry, &inventory.entries)
        pages += entry_is_mapped(*entry);
    TABLE_ROW(table, TEXT(table_copy_text(table, request->args[0])), NUMBER(mappings),
              NUMBER(pages * page_bytes()));
    return true;
}

static const struct command dump = {
    .name = "dump",
    .arguments = "DIR",
    .help = "write the frame number of every page, for `meminspect share -r -t`",
    .topic = TOPIC_PAGES,
    .flags = NEEDS_PROCESS | LOCAL | ONCE,
    .min_args = 1,
    .max_args = 1,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, dump);
