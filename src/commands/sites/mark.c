// mark, mark sites, mark types and mark holders.
#include "analysis/latest_objects.h"
#include "analysis/marks.h"
#include "commands/columns.h"
#include "report/command.h"
#include "runtime/runtime.h"

// Words that `diff NAME` would take for something else.
#define RESERVED "types sites holders gc by all matching match like full"

#define QUICK_BYTES (256 * MIB) // of resident memory in all, whose holders take about a second at most

static const struct column columns[] = {
    {.key = "name", .title = "MARK", .type = COLUMN_TEXT, .help = "its name"},
    PID_COLUMN,
    LIVE_BYTES_COLUMN(),
    {.key = "sites", .title = "SITES", .type = COLUMN_COUNT, .help = "sites in the mark"},
    {.key = "types", .title = "TYPES", .type = COLUMN_COUNT, .help = "types in the mark"},
};

enum census {
    CENSUS_NONE,
    CENSUS_OF_RUNTIME,
    CENSUS_REQUIRED,
    CENSUS_OF_HOLDERS
};

static bool take_censuses(const struct request *request, enum census census, struct table *table,
                          struct error *err)
{
    vec_each (entry, &request->inspection->targets) {
        struct target *target = *entry;
        bool has_runtime = target_runtime(target) && target_runtime(target)->objects &&
                           target_runtime(target)->objects->types;
        if (census == CENSUS_NONE || (census == CENSUS_OF_RUNTIME && !has_runtime) ||
            objects_renew_types(target, &(struct types_request){0}, err))
            continue;
        if (census == CENSUS_REQUIRED && target == request->target)
            return false;
        table_note(table, "pid %d: no census of types: %s", target->snapshot.pid, error_text(err).text);
    }
    return true;
}

// A plain mark takes them unasked where that stops nothing, and is quick or has been asked for before.
static bool take_holders(const struct request *request, bool required, struct table *table, struct error *err)
{
    uint64_t resident = 0;
    vec_each (target, &request->inspection->targets)
        resident += (uint64_t)MAX((*target)->snapshot.rss_bytes, 0);
    vec_each (target, &request->inspection->targets) {
        bool cheap = objects_holders_stop_nothing(*target) &&
                     (resident <= QUICK_BYTES || objects_latest(*target)->holders_generation);
        if ((!required && !cheap) ||
            objects_renew_holders(*target, (struct walk_terms){0}, required ? err : ERROR_LOGGED) ||
            !required)
            continue;
        if (*target == request->target)
            return false;
        table_note(table, "pid %d: no holders: %s", (*target)->snapshot.pid, error_text(err).text);
    }
    return true;
}

static bool set_marks(const struct request *request, enum census census, struct table *table,
                      struct error *err)
{
    const char *name = request->arg_count ? request->args[0] : "";
    if (!request->target)
        return error_set(err, "there is no process to mark");
    if (!mark_name_is_valid(name) || word_in(name, RESERVED))
        return error_usage(
            err,
            "'%s' cannot name a mark: use a letter and up to %d letters, digits, - _ or ., and none of: %s",
            name, MARK_NAME_MAX - 1, RESERVED);
    if (census != CENSUS_OF_HOLDERS && !take_censuses(request, census, table, err))
        return false;
    if ((census == CENSUS_OF_HOLDERS || census == CENSUS_OF_RUNTIME) &&
        !take_holders(request, census == CENSUS_OF_HOLDERS, table, err))
        return false;
    inspection_tick(request->inspection); // so that a recording holds these very figures
    vec_each (target, &request->inspection->targets) {
        struct mark mark = mark_take(*target, name);
        TABLE_ROW(table, TEXT(*name ? table_copy_text(table, name) : NULL), NUMBER((*target)->snapshot.pid),
                  NUMBER(mark.counted ? mark.stats.live_bytes : UNKNOWN),
                  NUMBER(mark.has_sites ? (int64_t)mark.stats.sites.count : UNKNOWN),
                  NUMBER(mark.has_types ? (int64_t)mark.types.rows.count : UNKNOWN));
        marks_add(*target, mark);
    }
    return true;
}

#define MARK_COMMAND(id, census, ...)                                                             \
    static bool run_##id(const struct request *request, struct table *table, struct error *err)   \
    {                                                                                             \
        return set_marks(request, census, table, err);                                            \
    }                                                                                             \
    static const struct command id = {__VA_ARGS__,   .arguments = "[NAME]", .topic = TOPIC_SITES, \
                                      .max_args = 1, COLUMNS(columns),      .run = run_##id};     \
    REGISTER(commands, id)

MARK_COMMAND(mark, CENSUS_OF_RUNTIME, .name = "mark", .flags = OVER_TIME | CONTROLS | ONCE,
             .help = "remember the sites, and a runtime's types, for `diff`");
MARK_COMMAND(mark_sites, CENSUS_NONE, .name = "mark sites", .flags = OVER_TIME | CONTROLS | ONCE,
             .help = "the same, without a census of types");
MARK_COMMAND(mark_types, CENSUS_REQUIRED, .name = "mark types", .flags = OVER_TIME | CONTROLS | ONCE | PAUSES,
             .help = "the same, with a census of types even in a native program");
MARK_COMMAND(mark_holders, CENSUS_OF_HOLDERS, .name = "mark holders", .flags = CONTROLS | ONCE | PAUSES,
             .help = "the same, with the holders of a heap of any size and kind");
