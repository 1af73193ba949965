// Who holds the heap's memory, and what is inside one holder.
#include "analysis/holders/holders.h"
#include "analysis/latest_objects.h"
#include "base/units.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "commands/walk_terms.h"

static const struct column columns[] = {
    COLUMN("retained_bytes", "RETAINED", COLUMN_BYTES, .words = "retained bytes size live",
           .help = "what would be freed if it let go"),
    COLUMN("guessed_bytes", "GUESSED", COLUMN_BYTES, .sparse = true,
           .help = "of that, what only words that may be stale lead to"),
    COLUMN("share_percent", "SHARE", COLUMN_PERCENT, .help = "of the heap in use"),
    COLUMN("retained_count", "OBJECTS", COLUMN_COUNT, .words = "count blocks", .help = "in those bytes"),
    COLUMN("id", "ID", COLUMN_ADDRESS, .help = "for `holders ID` and `roots ID`; it follows from the name"),
    COLUMN("holder", "HOLDER", COLUMN_TEXT, .words = "name variable", .help = "its name in the program"),
    COLUMN("type", "TYPE", COLUMN_TEXT, .detail = true, .help = "of the holder itself"),
    COLUMN("contents", "CONTENTS", COLUMN_TEXT, .help = "the types that fill it"),
    COLUMN("kind", "KIND", COLUMN_TEXT, .detail = true,
           .help = "named, rest, shared, unreachable, other, type or self"),
    COLUMN("example", "EXAMPLE", COLUMN_ADDRESS, .detail = true,
           .help = "its object that retains most, for `object`"),
    COLUMN("site", "SITE", COLUMN_ID, .detail = true,
           .help = "for `site ID`: where the agent saw most of it allocated"),
    COLUMN("location", "LOCATION", COLUMN_TEXT, .detail = true, .help = "the line of that site"),
    COLUMN("path", "PATH", COLUMN_TEXT, .detail = true,
           .help = "from a root to where its memory accumulates"),
};

static double share_of(const struct holder_list *list, int64_t bytes)
{
    return 100.0 * (double)bytes / (double)MAX(list->total_bytes, 1);
}

static void add_row(struct table *table, const struct holder_list *list, const struct holder *row)
{
    scoped_free char *contents = holder_describe_contents(row);
    TABLE_ROW(table, NUMBER(row->retained_bytes), NUMBER(row->guessed_bytes),
              REAL(share_of(list, row->retained_bytes)), NUMBER(row->retained_count), NUMBER(row->id),
              TEXT(table_copy_text(table, row->name)), TEXT(table_copy_text(table, row->type)),
              TEXT(table_copy_text(table, contents)), TEXT(holder_kind_names[row->kind]),
              NUMBER(row->example ? (int64_t)row->example : UNKNOWN),
              NUMBER(row->sites[0].location ? row->sites[0].site : UNKNOWN),
              TEXT(table_copy_text(table, row->sites[0].location)), TEXT(table_copy_text(table, row->path)));
}

// So that the rows add up to the holder.
static void add_remainder(struct table *table, const struct holder_list *list, uint32_t parent)
{
    struct holder rest = list->rows.items[parent];
    vec_each (row, &list->rows) {
        if (row->parent == parent) {
            rest.retained_bytes -= row->retained_bytes;
            rest.guessed_bytes = checked_change(row->guessed_bytes, rest.guessed_bytes);
            rest.retained_count = checked_change(row->retained_count, rest.retained_count);
        }
    }
    if (rest.retained_bytes > 0)
        TABLE_ROW(table, NUMBER(rest.retained_bytes), NUMBER(rest.guessed_bytes),
                  REAL(share_of(list, rest.retained_bytes)), NUMBER(rest.retained_count), NUMBER(UNKNOWN),
                  TEXT("(itself, and smaller parts)"), TEXT(table_copy_text(table, rest.type)), TEXT(NULL),
                  TEXT("self"));
}

static void note_holder(struct table *table, const struct holder *holder)
{
    table_note(table, "%s retains %s", holder->name, format_size((double)holder->retained_bytes).text);
    if (holder->path)
        table_note(table, "path: %s", holder->path);
    for (size_t i = 0; i < HOLDER_SITES && holder->sites[i].location; i++)
        table_note(table, "%s of it was allocated at %s (site %u)",
                   format_size((double)holder->sites[i].bytes).text, holder->sites[i].location,
                   holder->sites[i].site);
}

static bool add_rows(const struct holder_list *list, uint64_t id, struct table *table, struct error *err)
{
    uint32_t parent = holder_list_find(list, id);
    if (id && parent == NO_HOLDER)
        return error_set(err, "no holder has the ID %#lx", id) || error_remedy(err, "`holders` lists them");
    vec_each (row, &list->rows)
        if (row->parent == parent)
            add_row(table, list, row);
    if (id) {
        add_remainder(table, list, parent);
        note_holder(table, &list->rows.items[parent]);
    }
    table_take_notes(table, &list->notes);
    table_note_age(table, list->time_ms);
    return true;
}

// Those of any heap but the main runtime's are not the process's latest holders, and are not kept.
static bool run_on_other_heap(const struct request *request, const struct object_source *source, uint64_t id,
                              struct table *table, struct error *err)
{
    SCOPED(holder_list_deinit) struct holder_list list = {0};
    return request_source(request, "holders", err) &&
           holders_read(&list, request->target, source, walk_terms_of(request), err) &&
           add_rows(&list, id, table, err);
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    uint64_t id = 0;
    if (request->first_loose && !id_parse(request->args[0], &id))
        return error_usage(err, "'%s' is no holder's ID", request->args[0]) ||
               error_remedy(err, "`holders` lists them");
    if (!walk_terms_check(request, err))
        return false;
    const struct object_source *source = objects_source(target, request_has(request, "native"));
    if (source != objects_source(target, false))
        return run_on_other_heap(request, source, id, table, err);
    const struct object_stats *latest = objects_latest(target);
    bool known = holder_list_find(&latest->holders, id) != NO_HOLDER;
    if (request_has(request, "last") && !latest->holders_generation)
        table_note(table, "no holders have been taken yet; `holders` takes them");
    if (!known && !request_has(request, "last") &&
        !objects_renew_holders(target, walk_terms_of(request), err))
        return false;
    table_note_malloc_only(table, target);
    return add_rows(&latest->holders, id, table, err);
}

static const struct command holders = {
    .name = "holders",
    .arguments = "[ID] [last] [native] [swapin]",
    .help = "the variables that hold the heap's memory; an ID opens one, and `last` takes no new figures",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES | OBJECTS_ONLY | TAKES_ID,
    .keywords = "last native " WALK_KEYWORDS,
    .sort = "retained_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, holders);
