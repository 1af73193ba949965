// Allocations of objects, for each type and stack.
#include "analysis/latest_objects.h"
#include "commands/columns.h"
#include "commands/notes.h"

static const struct column columns[] = {
    {.key = "live_count",
     .title = "OBJECTS",
     .type = COLUMN_COUNT,
     .sparse = true,
     .help = "objects that are still alive"},
    {.key = "live_bytes", .title = "LIVE", .type = COLUMN_BYTES, .sparse = true, .help = "their bytes"},
    OBJECT_ALLOCS_COLUMN,
    OBJECT_TOTAL_COLUMN,
    AVERAGE_SIZE_COLUMN(.help = "their average size"),
    AVERAGE_AGE_COLUMN,
    {.key = "superseded",
     .title = "OLD",
     .type = COLUMN_BOOL,
     .sparse = true,
     .help = "counted at a lower depth: its new objects go to deeper rows"},
    TYPE_COLUMN,
    {.key = "frames",
     .title = "FRAMES",
     .type = COLUMN_FRAMES,
     .help = "the stack, innermost first, with recursion folded"},
};

// The list is replaced by the next tick, and a table may outlive that.
static struct stack *copy_stack(struct table *table, struct map *copies, const frame_list *frames)
{
    struct stack *stack = table_stack(table);
    vec_each (frame, frames) {
        struct frame *copy = vec_push(&stack->frames, *frame);
        const char **texts[] = {&copy->function, &copy->file, &copy->module};
        for (size_t i = 0; i < COUNT_OF(texts); i++) {
            uint64_t key = (uintptr_t)*texts[i];
            if (key && !map_get(copies, key))
                map_put(copies, key, (void *)table_copy_text(table, *texts[i]));
            *texts[i] = key ? map_get(copies, key) : NULL;
        }
    }
    return stack;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    if (!objects_renew_backtraces(request->target, err))
        return false;
    const struct object_stats *latest = objects_latest(request->target);
    const struct backtrace_list *list = &latest->backtraces;
    scoped_free bool *superseded = xcalloc(list->rows.count, sizeof *superseded);
    if (latest->depth_was_raised)
        backtrace_list_find_continued(list, superseded);
    SCOPED(map_deinit) struct map copies = {0};
    vec_each (row, &list->rows) {
        bool is_old = superseded[row - list->rows.items];
        TABLE_ROW(table, NUMBER(row->knows_live ? row->live_count : UNKNOWN),
                  NUMBER(row->knows_live ? row->live_bytes : UNKNOWN), NUMBER(row->total_count),
                  NUMBER(row->total_bytes), NUMBER(average_size(row->total_bytes, row->total_count)),
                  REAL(row->avg_age_gcs), NUMBER(is_old), TEXT(table_copy_text(table, row->type)),
                  STACK(copy_stack(table, &copies, &row->frames)));
        if (is_old)
            table_note(table, "an OLD row was counted at a lower depth; deeper rows get its new objects");
    }
    table_take_notes(table, &list->notes);
    table_note_age(table, list->time_ms);
    return true;
}

static const struct command backtraces = {
    .name = "backtraces",
    .help = "which stacks allocate a runtime's objects, for each type",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES, // the first time, a runtime may have to load our library
    .keywords = "bt backtrace backtraces objects bytes",
    .sort = "total_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, backtraces);
