#include "report/command.h"
#include "go/plugin.h"

static const struct column columns[] = {
    {.key = "goroutines", .title = "COUNT", .type = COLUMN_COUNT, .help = "those that have not ended"},
    {.key = "bytes",
     .title = "SIZE",
     .type = COLUMN_BYTES,
     .words = "size",
     .help = "their stacks and descriptors, without what those refer to"},
    {.key = "location", .title = "STARTED AT", .type = COLUMN_TEXT, .help = "the `go` statement"},
    {.key = "waiting_at",
     .title = "WAITING AT",
     .type = COLUMN_TEXT,
     .help = "where most of those that wait do"},
};

static const char *location_of(struct table *table, struct stack *stack)
{
    return stack && stack->frames.count ? table_copy_text(table, stack_location(stack)) : NULL;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    scoped_vec origin_group_list groups = {0};
    if (!go_read_groups(request->target, &groups, err))
        return false;
    vec_each (group, &groups)
        if (group->kind == GROUP_GOROUTINES)
            TABLE_ROW(table, NUMBER(group->count), NUMBER(group->bytes),
                      TEXT(location_of(table, group->stack)), TEXT(location_of(table, group->waiting_at)));
    return true;
}

static const struct command goroutines = {
    .name = "goroutines",
    .help = "a Go program's goroutines, by where they were started",
    .topic = TOPIC_HEAP,
    .flags = NEEDS_MEMORY,
    .sort = "bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, goroutines);
