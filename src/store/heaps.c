#include "store/heaps.h"

#include "analysis/latest_objects.h"
#include "base/clock.h"
#include "base/text.h"
#include "store/holders.h"
#include "store/records.h"

#include <string.h>

#define BACKTRACES_COST_SHARE 100 // they take at most one part in this many of our time

#define COLLECTION "collection"
#define RESIZE "resize"
#define TYPES "types"
#define HOLDERS "holders"
#define BACKTRACES "backtraces"

void heap_state_deinit(struct heap_state *state)
{
    change_writer_deinit(&state->type_writer);
    change_writer_deinit(&state->backtrace_writer);
    vec_deinit(&state->types);
    vec_deinit(&state->backtraces);
    *state = (struct heap_state){0};
}

static void write_totals(const struct heap_writing *writing, const struct heap_totals *totals)
{
    SQL_INSERT(writing->sql, "INSERT INTO heap_sample VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               SQL_NUMBER(writing->moment), SQL_NUMBER(writing->process), SQL_NUMBER(totals->heap_bytes),
               SQL_NUMBER(totals->used_bytes), SQL_NUMBER(totals->allocated_bytes),
               SQL_NUMBER(totals->allocated_objects), SQL_NUMBER(totals->collections),
               SQL_NUMBER(totals->resizes), SQL_NUMBER(totals->depth), SQL_NUMBER(totals->sample_bytes));
}

bool heaps_read_sample(const struct heap_reading *reading, sqlite3_stmt *row)
{
    struct heap_totals totals = {.heap_bytes = sql_number(row, 3),
                                 .used_bytes = sql_number(row, 4),
                                 .allocated_bytes = sql_number(row, 5),
                                 .allocated_objects = sql_number(row, 6),
                                 .collections = sql_number(row, 7),
                                 .resizes = sql_number(row, 8),
                                 .depth = sql_number(row, 9),
                                 .sample_bytes = sql_number(row, 10)};
    objects_set_totals(reading->latest, &totals);
    return true;
}

static void write_event(const struct heap_writing *writing, const struct heap_event *event)
{
    SQL_INSERT(writing->sql, "INSERT INTO heap_event VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               SQL_NUMBER(writing->moment), SQL_NUMBER(writing->process),
               SQL_TEXT(event->kind == HEAP_RESIZE ? RESIZE : COLLECTION), SQL_NUMBER(event->time_ms),
               SQL_TEXT(event->detail), SQL_NUMBER(event->before_bytes), SQL_NUMBER(event->after_bytes),
               SQL_NUMBER(event->before_objects), SQL_NUMBER(event->after_objects),
               SQL_NUMBER(event->heap_bytes), SQL_NUMBER(event->live_bytes),
               SQL_NUMBER(to_thousandths(event->pause_ms)));
}

static bool column_is(sqlite3_stmt *row, int column, const char *word)
{
    return strcmp(sql_text(row, column) ?: "", word) == 0;
}

bool heaps_read_event(const struct heap_reading *reading, sqlite3_stmt *row)
{
    struct heap_event event = {.kind = column_is(row, 3, RESIZE) ? HEAP_RESIZE : HEAP_COLLECTION,
                               .time_ms = sql_number(row, 4),
                               .before_bytes = sql_number(row, 6),
                               .after_bytes = sql_number(row, 7),
                               .before_objects = sql_number(row, 8),
                               .after_objects = sql_number(row, 9),
                               .heap_bytes = sql_number(row, 10),
                               .live_bytes = sql_number(row, 11),
                               .pause_ms = from_thousandths(sql_number(row, 12))};
    snprintf(event.detail, sizeof event.detail, "%s", sql_text(row, 5) ?: "");
    if (event.kind == HEAP_RESIZE || column_is(row, 3, COLLECTION)) // a later release may have more kinds
        vec_push(&reading->latest->history.events, event);
    return true;
}

static char *join_notes(const struct notes *notes)
{
    char *all = NULL;
    vec_each (note, &notes->lines)
        text_append(&all, "%s%s", all ? "\n" : "", *note);
    return all;
}

// Takes `rows` over.
static void write_census(const struct heap_writing *writing, const char *part, int64_t time_ms,
                         const struct notes *notes, struct change_writer *writer, row_list rows)
{
    scoped_free char *text = join_notes(notes);
    rows_sort(&rows);
    scoped_vec byte_list changes = change_writer_encode(writer, &rows);
    SQL_INSERT(writing->sql, "INSERT INTO census VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
               SQL_NUMBER(writing->moment), SQL_NUMBER(writing->process), SQL_TEXT(part), SQL_NUMBER(time_ms),
               SQL_NUMBER(notes->estimated), SQL_NUMBER(notes->incomplete), SQL_TEXT(text),
               SQL_BLOB(&changes));
    vec_deinit(&rows);
}

static row_list pack_types(const struct heap_writing *writing, const struct type_list *types)
{
    row_list rows = {0};
    SCOPED(map_deinit) struct map occurrences = {0}; // by the id of the first of a name
    vec_each (type, &types->rows) {
        int64_t first = names_write_type(writing->names, writing->sql, type, 0);
        uintptr_t earlier = (uintptr_t)map_get(&occurrences, (uint64_t)first);
        map_put(&occurrences, (uint64_t)first, (void *)(earlier + 1));
        int64_t id = earlier ? names_write_type(writing->names, writing->sql, type, earlier) : first;
        vec_push(&rows, type_pack((uint32_t)id, type));
    }
    return rows;
}

static row_list pack_backtraces(const struct heap_writing *writing, const struct backtrace_list *backtraces)
{
    row_list rows = {0};
    vec_each (backtrace, &backtraces->rows)
        vec_push(&rows,
                 backtrace_pack((uint32_t)names_write_backtrace(writing->names, writing->sql, backtrace),
                                backtrace));
    return rows;
}

// A runtime may renew thousands of backtraces at every tick, so writing them is rate-limited.
static void write_backtraces(const struct heap_writing *writing, struct heap_state *state,
                             const struct object_stats *latest)
{
    uint64_t began_ms = clock_now_ms();
    if (state->backtraces_generation == latest->backtraces_generation ||
        (began_ms < state->next_backtraces_ms && !writing->last))
        return;
    write_census(writing, BACKTRACES, latest->backtraces.time_ms, &latest->backtraces.notes,
                 &state->backtrace_writer, pack_backtraces(writing, &latest->backtraces));
    state->backtraces_generation = latest->backtraces_generation;
    state->next_backtraces_ms = began_ms + BACKTRACES_COST_SHARE * (clock_now_ms() - began_ms);
}

void heaps_write(const struct heap_writing *writing, struct heap_state *state,
                 const struct object_stats *latest)
{
    if (latest->depth_was_raised &&
        !state->depth_was_raised) { // it may have gone down and up within one tick
        state->totals = latest->totals;
        state->totals.depth = latest->raised_from;
        write_totals(writing, &state->totals);
        state->depth_was_raised = true;
    }
    if (latest->polled &&
        (!state->polled || memcmp(&state->totals, &latest->totals, sizeof state->totals) != 0))
        write_totals(writing, &latest->totals);
    const struct heap_history *history = &latest->history;
    for (size_t i = state->events - MIN(state->events, history->forgotten); i < history->events.count; i++)
        write_event(writing, &history->events.items[i]);
    if (state->types_generation != latest->types_generation)
        write_census(writing, TYPES, latest->types.time_ms, &latest->types.notes, &state->type_writer,
                     pack_types(writing, &latest->types));
    write_backtraces(writing, state, latest);
    if (state->holders_generation != latest->holders_generation) {
        write_census(writing, HOLDERS, latest->holders.time_ms, &latest->holders.notes,
                     &(struct change_writer){0}, (row_list){0});
        holder_rows_write(writing->sql, writing->moment, writing->process, &latest->holders);
    }
    state->holders_generation = latest->holders_generation;
    state->polled = latest->polled;
    state->totals = latest->totals;
    state->events = history->forgotten + history->events.count;
    state->types_generation = latest->types_generation;
}

static void read_notes(struct notes *notes, sqlite3_stmt *row)
{
    scoped_free char *text = xstrdup(sql_text(row, 7) ?: "");
    notes->estimated = sql_number(row, 5) == 1;
    notes->incomplete = sql_number(row, 6) == 1;
    for (char *rest = text, *note; (note = strsep(&rest, "\n"));)
        if (*note)
            notes_add(notes, "%s", note);
}

static bool unpack_types(const struct heap_reading *reading)
{
    struct type_list *types = &reading->latest->types;
    vec_each (row, &reading->state->types) {
        const struct named_type *named = map_get(&reading->names->types, row->key);
        if (!named)
            return false;
        struct type_stats *type = type_list_add(types, named->name);
        type->language = named->language;
        type_unpack(row, type);
    }
    return true;
}

bool heaps_read_census(const struct heap_reading *reading, sqlite3_stmt *row)
{
    struct object_stats *latest = reading->latest;
    const uint8_t *changes = sqlite3_column_blob(row, 8);
    size_t size = (size_t)sqlite3_column_bytes(row, 8);
    if (column_is(row, 3, BACKTRACES)) {
        backtrace_list_deinit(&latest->backtraces);
        read_notes(&latest->backtraces.notes, row);
        latest->backtraces.time_ms = sql_number(row, 4);
        latest->backtraces_generation++;
        return changes_apply(&reading->state->backtraces, changes, size);
    }
    if (column_is(row, 3, HOLDERS)) {
        holder_list_deinit(&latest->holders);
        latest->holders = (struct holder_list){.time_ms = sql_number(row, 4)};
        read_notes(&latest->holders.notes, row);
        latest->holders_generation++;
    }
    if (!column_is(row, 3, TYPES)) // a later release may have more parts
        return true;
    type_list_deinit(&latest->types);
    read_notes(&latest->types.notes, row);
    latest->types.time_ms = sql_number(row, 4);
    latest->types_generation++;
    return changes_apply(&reading->state->types, changes, size) && unpack_types(reading);
}

bool heaps_settle(const struct heap_reading *reading)
{
    struct backtrace_list *backtraces = &reading->latest->backtraces;
    if (backtraces->rows.count)
        return true;
    vec_each (row, &reading->state->backtraces) {
        const struct named_backtrace *named = map_get(&reading->names->backtraces, row->key);
        if (!named)
            return false;
        struct backtrace_stats backtrace = {.type = named->type, .frames = named->stack->frames};
        backtrace_unpack(row, &backtrace);
        backtrace_list_add(backtraces, &backtrace);
    }
    return true;
}

void heaps_rewind(const struct heap_reading *reading)
{
    struct object_stats *latest = reading->latest;
    type_list_deinit(&latest->types);
    backtrace_list_deinit(&latest->backtraces);
    holder_list_deinit(&latest->holders);
    vec_deinit(&latest->history.events);
    *latest = (struct object_stats){.totals = heap_totals_unknown()};
    heap_state_deinit(reading->state);
}
