// From a type to its objects, and from an object to its fields, its referrers and a root.
#include "analysis/native_heap.h"
#include "base/units.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "commands/walk_terms.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define ID_COLUMN(text) COLUMN("id", "ID", COLUMN_ADDRESS, .help = (text))
#define TEXT_COLUMN(key, title, text) COLUMN(key, title, COLUMN_TEXT, .help = (text))
#define SIZE_COLUMN COLUMN("size_bytes", "SIZE", COLUMN_BYTES, .help = "the object's own size")

static bool parse_id(const char *text, uint64_t *id, struct error *err)
{
    char *end = NULL;
    errno = 0;
    *id = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return (isdigit((unsigned char)*text) && !*end && !errno && *id) ||
           error_usage(err, "'%s' is no object's ID", text) ||
           error_remedy(err, "`instances TYPE` lists them");
}

static union cell cell_of(struct table *table, const struct column *column, const struct object_row *row)
{
    if (column->type == COLUMN_ADDRESS)
        return (union cell)NUMBER(row->id ? (int64_t)row->id : UNKNOWN);
    if (column->type == COLUMN_BYTES) // no object is empty
        return (union cell)NUMBER(row->size_bytes > 0 ? row->size_bytes : UNKNOWN);
    const char *text = strcmp(column->key, "type") == 0    ? row->type
                       : strcmp(column->key, "field") == 0 ? row->field
                                                           : row->value;
    return (union cell)TEXT(table_copy_text(table, text));
}

static void add_rows(struct table *table, const struct object_list *list)
{
    vec_each (row, &list->rows) {
        table_add_row(table, NULL, 0);
        for (size_t i = 0; i < table->columns.count; i++)
            table_row(table, table_rows(table) - 1)[i] = cell_of(table, table->columns.items[i], row);
    }
    table_take_notes(table, &list->notes);
    if (list->total > list->rows.count)
        table_note(table, "these are %s of %s", format_count((int64_t)list->rows.count).text,
                   format_count((int64_t)list->total).text);
}

// `member` is the offset of the source's function.
static bool browse(const struct request *request, const char *report, size_t member, struct table *table,
                   struct error *err)
{
    const struct query *query = request->query;
    struct object_request asked = {.limit = query->matching || query->order ? SIZE_MAX : query->limit,
                                   .terms = walk_terms_of(request)};
    if (member == offsetof(struct object_source, instances))
        asked.type = request->args[0];
    else if (!parse_id(request->args[0], &asked.id, err))
        return false;
    if (member == offsetof(struct object_source, roots))
        asked.limit = SIZE_MAX;
    const struct object_source *source = request_source(request, report, err);
    if (!source || !walk_terms_check(request, err))
        return false;
    object_lister *lister = *(object_lister *const *)((const char *)source + member);
    if (!lister)
        return error_set(err, "`%s` is not available for %s", report, source->name);
    SCOPED(object_list_deinit) struct object_list list = {0};
    if (!lister(request->target, &asked, &list, err))
        return false;
    if (list.type)
        table_note(table, "0x%lx is a %s", asked.id, list.type);
    add_rows(table, &list);
    return true;
}

static const struct column instance_columns[] = {
    ID_COLUMN("for `object`, `referrers` and `roots`"),
    SIZE_COLUMN,
    TEXT_COLUMN("type", "TYPE", "its type"),
    TEXT_COLUMN("value", "VALUE", "a glimpse of it"),
};

static bool run_instances(const struct request *request, struct table *table, struct error *err)
{
    return browse(request, "instances", offsetof(struct object_source, instances), table, err);
}

static const struct command instances = {
    .name = "instances",
    .arguments = "TYPE [N]",
    .help = "objects of one type",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES | OBJECTS_ONLY,
    .min_args = 1,
    .keywords = "native " WALK_KEYWORDS,
    COLUMNS(instance_columns),
    .run = run_instances,
};
REGISTER(commands, instances);

static const struct column field_columns[] = {
    TEXT_COLUMN("field", "FIELD", "its name, or an element's index"),
    ID_COLUMN("the object that it points to"),
    TEXT_COLUMN("type", "TYPE", "of the field, or of that object"),
    TEXT_COLUMN("value", "VALUE", "what it holds"),
};

static bool run_object(const struct request *request, struct table *table, struct error *err)
{
    return browse(request, "object", offsetof(struct object_source, fields), table, err);
}

static const struct command object = {
    .name = "object",
    .arguments = "ID",
    .help = "an object's fields or elements",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES | OBJECTS_ONLY,
    .min_args = 1,
    .keywords = "native " WALK_KEYWORDS,
    COLUMNS(field_columns),
    .run = run_object,
};
REGISTER(commands, object);

static const struct column referrer_columns[] = {
    ID_COLUMN("the object that points; none for a root"),
    SIZE_COLUMN,
    TEXT_COLUMN("type", "TYPE", "its type, or the kind of root"),
    TEXT_COLUMN("field", "FIELD", "through which it points"),
    TEXT_COLUMN("value", "VALUE", "a glimpse of it"),
};

static bool run_referrers(const struct request *request, struct table *table, struct error *err)
{
    return browse(request, "referrers", offsetof(struct object_source, referrers), table, err);
}

static const struct command referrers = {
    .name = "referrers",
    .arguments = "ID",
    .help = "who points at an object",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES | OBJECTS_ONLY,
    .min_args = 1,
    .keywords = "native " WALK_KEYWORDS,
    COLUMNS(referrer_columns),
    .run = run_referrers,
};
REGISTER(commands, referrers);

static bool run_roots(const struct request *request, struct table *table, struct error *err)
{
    return browse(request, "roots", offsetof(struct object_source, roots), table, err);
}

static const struct command roots = {
    .name = "roots",
    .arguments = "ID",
    .help = "a path from a root to an object: why it is not freed",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES | OBJECTS_ONLY,
    .min_args = 1,
    .keywords = "native " WALK_KEYWORDS,
    COLUMNS(referrer_columns),
    .run = run_roots,
};
REGISTER(commands, roots);
