// A runtime's collections and heap resizes.
#include "analysis/latest_objects.h"
#include "base/units.h"
#include "commands/notes.h"

#include <math.h>

static const struct column columns[] = {
    {.key = "time", .title = "TIME", .type = COLUMN_TIME, .help = "when it ended"},
    {.key = "event", .title = "EVENT", .type = COLUMN_TEXT, .help = "collection or resize"},
    {.key = "detail", .title = "KIND", .type = COLUMN_TEXT, .help = "what kind of collection"},
    {.key = "before_bytes",
     .title = "BEFORE",
     .type = COLUMN_BYTES,
     .help = "bytes in objects before a collection; the heap's size before a resize"},
    {.key = "after_bytes", .title = "AFTER", .type = COLUMN_BYTES, .help = "the same afterwards"},
    {.key = "collected_bytes", .title = "FREED", .type = COLUMN_BYTES, .help = "bytes collected"},
    {.key = "collected_objects", .title = "COLLECTED", .type = COLUMN_COUNT, .help = "objects collected"},
    {.key = "before_objects", .title = "OF", .type = COLUMN_COUNT, .help = "objects before the collection"},
    {.key = "before_percent",
     .title = "FULL",
     .type = COLUMN_PERCENT,
     .help = "the share of the heap that was in objects before"},
    {.key = "after_percent", .title = "THEN", .type = COLUMN_PERCENT, .help = "and afterwards"},
    {.key = "pause_ms", .title = "PAUSE", .type = COLUMN_MS, .help = "how long the program was stopped"},
    {.key = "heap_bytes",
     .title = "HEAP",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "the heap's size afterwards"},
    {.key = "live_bytes",
     .title = "LIVE",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "bytes in objects afterwards"},
};

static int64_t fall(int64_t before, int64_t after)
{
    return after < 0 || before < after ? UNKNOWN : before - after;
}

static double percent(int64_t part, int64_t whole)
{
    return part < 0 || whole <= 0 ? NAN : 100 * (double)part / (double)whole;
}

static void add_collection(struct table *table, const struct heap_event *event)
{
    TABLE_ROW(
        table, NUMBER(event->time_ms), TEXT("collection"),
        TEXT(*event->detail ? table_text(table, "%.*s", (int)sizeof event->detail, event->detail) : NULL),
        NUMBER(event->before_bytes), NUMBER(event->after_bytes),
        NUMBER(fall(event->before_bytes, event->after_bytes)),
        NUMBER(fall(event->before_objects, event->after_objects)), NUMBER(event->before_objects),
        REAL(percent(event->before_bytes, event->heap_bytes)),
        REAL(percent(event->after_bytes, event->heap_bytes)), REAL(event->pause_ms),
        NUMBER(event->heap_bytes), NUMBER(event->after_bytes));
}

static void add_resize(struct table *table, const struct heap_event *event)
{
    TABLE_ROW(table, NUMBER(event->time_ms), TEXT("resize"), TEXT(NULL), NUMBER(event->before_bytes),
              NUMBER(event->after_bytes), NUMBER(UNKNOWN), NUMBER(UNKNOWN), NUMBER(UNKNOWN),
              REAL(percent(event->live_bytes, event->before_bytes)),
              REAL(percent(event->live_bytes, event->after_bytes)), REAL(NAN), NUMBER(event->after_bytes),
              NUMBER(event->live_bytes));
}

static bool prepare(struct target *target, struct table *table, struct error *err)
{
    const struct object_source *source = objects_source(target, false);
    SCOPED(notes_deinit) struct notes notes = {0};
    if (source && source->prepare_history && target_can(target, TARGET_ASKABLE) &&
        !source->prepare_history(target, &notes, err))
        return false;
    table_take_notes(table, &notes);
    objects_poll_totals(target);
    if (objects_latest(target)->polled)
        return true;
    return error_set(err, "%s has no history of collections",
                     target_can(target, TARGET_LIVE) || target_runtime(target) ? "this process"
                                                                               : "this recording") ||
           error_remedy(err, "`trend` shows how its memory changes");
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    if (!prepare(request->target, table, err))
        return false;
    const struct heap_history *history = &objects_latest(request->target)->history;
    const struct query *query = request->query;
    size_t count = history->events.count;
    size_t first = query->order || query->matching ? 0 : count - MIN(count, query->limit);
    for (size_t i = first; i < count; i++)
        (history->events.items[i].kind == HEAP_RESIZE ? add_resize
                                                      : add_collection)(table, &history->events.items[i]);
    if (first)
        table_note(table, "these are the latest of %s events; `all` shows every one",
                   format_count((int64_t)count).text);
    if (history->forgotten)
        table_note(table, "%s earlier events are no longer kept",
                   format_count((int64_t)history->forgotten).text);
    if (!count)
        table_note(table, "there has been no collection or resize since the attach");
    return true;
}

static const struct command history = {
    .name = "history",
    .help = "a runtime's collections and heap resizes",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES | OVER_TIME, // the first time, a runtime may have to load our library
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, history);
