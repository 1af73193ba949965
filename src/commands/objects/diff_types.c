#include "analysis/latest_objects.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "commands/sites/diff.h"

#include <string.h>

static const struct column columns[] = {
    LIVE_CHANGE_COLUMN,
    {.key = "live_count",
     .title = "OBJECTS",
     .type = COLUMN_COUNT,
     .words = "count",
     .help = "the change in live objects"},
    BEFORE_COLUMN,
    AFTER_COLUMN,
    TOTAL_CHANGE_COLUMN,
    {.key = "total_count",
     .title = "ALLOCS",
     .type = COLUMN_COUNT,
     .help = "the change in objects ever allocated"},
    {.key = "type", .title = "TYPE", .type = COLUMN_TEXT, .help = "the type"},
};

struct change {
    const char *name;
    struct type_stats sides[2]; // sums, before and after
};

typedef VEC(struct change) change_list;

static void gather(change_list *changes, struct map *numbers, const struct type_list *types, bool later)
{
    vec_each (type, &types->rows) {
        uint64_t key = map_hash(0, type->name, strlen(type->name ?: ""));
        if (!map_get(numbers, key)) {
            vec_push(changes, (struct change){.name = type->name ?: ""});
            map_put(numbers, key, (void *)changes->count);
        }
        struct change *change = &changes->items[(uintptr_t)map_get(numbers, key) - 1];
        struct type_stats *sum = &change->sides[later];
        sum->live_bytes = checked_add(sum->live_bytes, type->live_bytes);
        sum->live_count = checked_add(sum->live_count, type->live_count);
        sum->total_bytes = checked_add(sum->total_bytes, type->total_bytes);
        sum->total_count = checked_add(sum->total_count, type->total_count);
    }
}

// A figure that has only become known, as totals do once sampling starts, has not changed.
static bool differs(int64_t before, int64_t after)
{
    return before != after && before != UNKNOWN && after != UNKNOWN;
}

static void add_row(struct table *table, const struct change *change)
{
    const struct type_stats *before = &change->sides[0], *after = &change->sides[1];
    if (!differs(before->live_bytes, after->live_bytes) && !differs(before->live_count, after->live_count) &&
        !differs(before->total_count, after->total_count))
        return;
    TABLE_ROW(table, NUMBER(checked_change(before->live_bytes, after->live_bytes)),
              NUMBER(checked_change(before->live_count, after->live_count)), NUMBER(before->live_bytes),
              NUMBER(after->live_bytes), NUMBER(checked_change(before->total_bytes, after->total_bytes)),
              NUMBER(checked_change(before->total_count, after->total_count)),
              TEXT(table_copy_text(table, change->name)));
}

static const struct command diff_types;

static bool run(const struct request *request, struct table *table, struct error *err)
{
    const struct mark *mark = diff_choose_mark(request, &diff_types, err);
    if (!mark)
        return false;
    if (!mark->has_types)
        return error_set(err, "there was no census of types at the mark") ||
               error_remedy(err, "take one with `mark types`");
    if (!objects_renew_types(request->target, &(struct types_request){0}, err))
        return false;
    const struct type_list *types = &objects_latest(request->target)->types;
    scoped_vec change_list changes = {0};
    SCOPED(map_deinit) struct map numbers = {0};
    gather(&changes, &numbers, types, true);
    gather(&changes, &numbers, &mark->types, false);
    vec_each (change, &changes)
        add_row(table, change);
    table->estimated |= mark->types.notes.estimated;
    table->incomplete |= mark->types.notes.incomplete;
    diff_note_times(table, mark, mark->types.time_ms, types->time_ms);
    table_take_notes(table, &types->notes);
    return true;
}

static const struct command diff_types = {
    .name = "diff types",
    .arguments = "[NAME]",
    .help = "the change in `types` since a mark",
    .topic = TOPIC_SITES,
    .flags = PAUSES | OVER_TIME,
    .names = mark_names,
    .sort = "live_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, diff_types);
