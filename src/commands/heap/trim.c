#include "analysis/native_heap.h"
#include "base/text.h"
#include "report/command.h"

static const struct column columns[] = {
    {.key = "rss_before_bytes",
     .title = "RSS BEFORE",
     .type = COLUMN_BYTES,
     .help = "resident memory before"},
    {.key = "rss_after_bytes", .title = "RSS AFTER", .type = COLUMN_BYTES, .help = "and after"},
    {.key = "released_bytes",
     .title = "RELEASED",
     .type = COLUMN_BYTES,
     .help = "the difference; the target's own work is in it too"},
    {.key = "call",
     .title = "CALL",
     .type = COLUMN_TEXT,
     .help = "the function of each allocator that did it"},
};

static bool purge(const struct allocator *allocator, const struct callee *callee, char **calls,
                  struct error *err)
{
    const char *called = NULL;
    if (!allocator->type->purge)
        return error_set(err, "the allocator (%s) has no call that gives free memory back",
                         allocator->type->name);
    if (!allocator->type->purge(allocator, callee, &called, err))
        return false;
    text_append(calls, "%s%s", *calls ? ", " : "", called);
    return true;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    scoped_vec allocator_list allocators = {0};
    struct callee callee;
    if (!target_callee(target, &callee, err))
        return false;
    native_allocators_in_use(target, &allocators);
    if (!allocators.count)
        return error_set(err, "pid %d has no allocator that we can find", target->process.pid);
    int64_t before = target->snapshot.rss_bytes;
    scoped_free char *calls = NULL;
    vec_each (allocator, &allocators) {
        if (purge(allocator, &callee, &calls, err))
            continue;
        if (allocator == allocators.items)
            return false;
        table_note(table, "the heap in %s was not trimmed: %s", text_basename(allocator->module->path),
                   error_text(err).text);
    }
    target_sample(target);
    int64_t after = target->snapshot.rss_bytes;
    TABLE_ROW(table, NUMBER(before), NUMBER(after), NUMBER(MAX(0, before - after)),
              TEXT(table_copy_text(table, calls)));
    return true;
}

static const struct command trim = {
    .name = "trim",
    .help = "have the allocator give its free memory back to the kernel",
    .topic = TOPIC_CONTROLS,
    .flags = NEEDS_PROCESS | CONTROLS | PAUSES,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, trim);
