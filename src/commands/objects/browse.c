// From a type to its objects, and from an object to its fields, its referrers and a root.
#include "analysis/holders/browse.h"
#include "analysis/holders/list.h"
#include "analysis/native_heap.h"
#include "base/units.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "commands/walk_terms.h"

#include <string.h>

#define ID_COLUMN(text) COLUMN("id", "ID", COLUMN_ADDRESS, .help = (text))
#define TEXT_COLUMN(key, title, text) COLUMN(key, title, COLUMN_TEXT, .help = (text))
#define SIZE_COLUMN COLUMN("size_bytes", "SIZE", COLUMN_BYTES, .help = "the object's own size")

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

enum question {
    ASK_INSTANCES,
    ASK_FIELDS,
    ASK_REFERRERS,
    ASK_ROOTS
};

static bool parse_subject(const char *text, enum question question, struct object_request *asked,
                          struct error *err)
{
    bool is_id = question != ASK_INSTANCES && id_parse(text, &asked->id);
    if (question == ASK_INSTANCES || (question == ASK_ROOTS && (!is_id || asked->id == holder_id(asked->id))))
        asked->type = text;
    return is_id || question == ASK_INSTANCES || question == ASK_ROOTS ||
           error_usage(err, "'%s' is no object's ID", text) ||
           error_remedy(err, "`instances TYPE` lists them");
}

static bool ask(struct target *target, const struct object_source *source, enum question question,
                const struct object_request *asked, struct object_list *list, struct error *err)
{
    const struct {
        object_lister *own;
        __typeof__(graph_roots) *from_graph;
    } ways[] = {
        [ASK_INSTANCES] = {source->instances, graph_instances},
        [ASK_FIELDS] = {source->fields, NULL},
        [ASK_REFERRERS] = {source->referrers, graph_referrers},
        [ASK_ROOTS] = {asked->type ? NULL : source->roots, graph_roots},
    };
    if (ways[question].own)
        return ways[question].own(target, asked, list, err);
    if (!ways[question].from_graph || !source->read_graph)
        return error_set(err, "this is not available for %s", source->name);
    return ways[question].from_graph(target, source, asked, list, err);
}

static bool browse(const struct request *request, enum question question, struct table *table,
                   struct error *err)
{
    const struct query *query = request->query;
    bool largest =
        question == ASK_INSTANCES && query->order && query->order->type == COLUMN_BYTES && !query->reversed;
    bool all = query->matching || (query->order && !largest) || question == ASK_ROOTS;
    struct object_request asked = {
        .limit = all ? SIZE_MAX : query->limit, .largest = largest, .terms = walk_terms_of(request)};
    if (!parse_subject(request->args[0], question, &asked, err))
        return false;
    const struct object_source *source = request_source(request, table->report, err);
    SCOPED(object_list_deinit) struct object_list list = {0};
    if (!source || !walk_terms_check(request, err) ||
        !ask(request->target, source, question, &asked, &list, err))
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
    return browse(request, ASK_INSTANCES, table, err);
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
    return browse(request, ASK_FIELDS, table, err);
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
    return browse(request, ASK_REFERRERS, table, err);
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
    return browse(request, ASK_ROOTS, table, err);
}

static const struct command roots = {
    .name = "roots",
    .arguments = "ID|TYPE|HOLDER",
    .help = "a path from a root to an object, or to the one that retains most: why it is not freed",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES | OBJECTS_ONLY,
    .min_args = 1,
    .keywords = "native " WALK_KEYWORDS,
    COLUMNS(referrer_columns),
    .run = run_roots,
};
REGISTER(commands, roots);
