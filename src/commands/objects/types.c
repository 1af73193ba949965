// The histogram of a heap of objects.
#include "analysis/latest_objects.h"
#include "analysis/native_heap.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "commands/walk_terms.h"
#include "runtime/runtime.h"

#include <string.h>

enum {
    LIVE_COUNT,
    LIVE_BYTES,
    TOTAL_COUNT
};

static const struct column columns[] = {
    [LIVE_COUNT] = {.key = "live_count",
                    .title = "OBJECTS",
                    .type = COLUMN_COUNT,
                    .words = "instances",
                    .help = "objects in the heap now"},
    [LIVE_BYTES] = {.key = "live_bytes", .title = "LIVE", .type = COLUMN_BYTES, .help = "their bytes"},
    [TOTAL_COUNT] = OBJECT_ALLOCS_COLUMN,
    OBJECT_TOTAL_COLUMN,
    AVERAGE_SIZE_COLUMN(.help = "average size of those ever allocated, else of the live ones"),
    AVERAGE_AGE_COLUMN,
    {.key = "backtraces",
     .title = "BT",
     .type = COLUMN_COUNT,
     .words = "backtrace",
     .help = "distinct stacks that allocate it"},
    TYPE_COLUMN,
};

// The native languages, and the languages of every plugin: a recording has no plugin to ask.
static char keywords[256] = "gc last native objects bytes types " WALK_KEYWORDS;

__attribute__((constructor)) static void gather_keywords(void)
{
    registry_each (runtime, runtimes) {
        size_t used = strlen(keywords);
        if ((*runtime)->objects && (*runtime)->objects->languages)
            snprintf(keywords + used, sizeof keywords - used, " %s", (*runtime)->objects->languages);
    }
}

static const char *language_asked(const struct request *request)
{
    size_t first = request->arg_count;
    registry_each (runtime, runtimes)
        if ((*runtime)->objects)
            first = MIN(first, request_find(request, 0, (*runtime)->objects->languages));
    return first < request->arg_count ? request->args[first] : NULL;
}

// The process's runtime that has the language asked for, or NULL.
static const struct runtime *runtime_asked(const struct request *request)
{
    const char *language = language_asked(request);
    vec_each (runtime, &request->target->runtimes)
        if (language && (*runtime)->objects && word_in(language, (*runtime)->objects->languages))
            return *runtime;
    return NULL;
}

// The order among ties, and so the whole order where the column asked for is unknown.
static int compare_types(const void *left, const void *right, void *by_count)
{
    const struct type_stats *a = left, *b = right;
    return (*(bool *)by_count ? COMPARE(b->live_count, a->live_count) : 0)
               ?: COMPARE(b->live_bytes, a->live_bytes)
                  ?: COMPARE(b->total_bytes, a->total_bytes)
                     ?: COMPARE(b->live_count, a->live_count) ?: strcmp(a->name ?: "", b->name ?: "");
}

static void add_rows(const struct request *request, const struct type_list *list, struct table *table)
{
    const char *language = language_asked(request);
    // A runtime of one language need not mark its types with it.
    bool unmarked_too =
        language && strcasecmp(language, runtime_asked(request) ? runtime_asked(request)->name
                                                                : request->target->snapshot.runtime) == 0;
    scoped_vec VEC(struct type_stats) chosen = {0};
    vec_each (type, &list->rows)
        if (!language || (type->language ? word_in(language, type->language) : unmarked_too))
            vec_push(&chosen, *type);
    bool by_count = request->query->order == &columns[TOTAL_COUNT];
    if (chosen.count)
        qsort_r(chosen.items, chosen.count, sizeof *chosen.items, compare_types, &by_count);
    else if (language)
        table_note(table, "there are no %s types in this heap", language);
    vec_each (type, &chosen)
        TABLE_ROW(table, NUMBER(type->live_count), NUMBER(type->live_bytes), NUMBER(type->total_count),
                  NUMBER(type->total_bytes),
                  NUMBER(type->total_count > 0 ? average_size(type->total_bytes, type->total_count)
                                               : average_size(type->live_bytes, type->live_count)),
                  REAL(type->avg_age_gcs), NUMBER(type->backtraces),
                  TEXT(table_copy_text(table, type->name)));
    table_take_notes(table, &list->notes);
    table_note_age(table, list->time_ms);
}

// The types of any heap but the main runtime's are not the process's latest types, and are not kept.
static bool run_on_other_heap(const struct request *request, const struct object_source *source,
                              const struct types_request *asked, struct table *table, struct error *err)
{
    SCOPED(type_list_deinit) struct type_list list = {0};
    if (!request_source(request, request_has(request, "native") ? "types native" : "types", err) ||
        !source->types(request->target, asked, &list, err))
        return false;
    add_rows(request, &list, table);
    return true;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    if (!walk_terms_check(request, err))
        return false;
    struct types_request asked = {.collect = request_has(request, "gc"),
                                  .language = language_asked(request),
                                  .terms = walk_terms_of(request)};
    const struct object_source *source = request_has(request, "native") || !runtime_asked(request)
                                             ? objects_source(target, request_has(request, "native"))
                                             : runtime_asked(request)->objects;
    if (source != objects_source(target, false))
        return run_on_other_heap(request, source, &asked, table, err);
    const struct object_stats *latest = objects_latest(target);
    if (request_has(request, "last") && !latest->types_generation)
        table_note(table, "no types have been taken yet; `types` takes them");
    if (!request_has(request, "last") && !objects_renew_types(target, &asked, err))
        return false;
    if (asked.collect && !target_can(target, TARGET_ASKABLE))
        table_note(table, "`gc` needs a running process; these are the last figures");
    add_rows(request, &latest->types, table);
    table_note_malloc_only(table, target);
    return true;
}

static const struct command types = {
    .name = "types",
    .arguments = "[gc] [last] [native] " WALK_ARGUMENTS,
    .help = "objects and bytes for each type; `gc` collects first, `last` takes no new figures",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES | OBJECTS_ONLY,
    .keywords = keywords,
    .sort = "live_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, types);
