#include "store/names.h"

#include <string.h>

static uint64_t hash_text(uint64_t seed, const char *text)
{
    return map_hash(seed, text ?: "", text ? strlen(text) + 1 : 0);
}

static uint64_t hash_frame(const struct frame *frame)
{
    const uint64_t numbers[] = {frame->address, frame->offset,
                                (uint64_t)frame->line << 3 | frame->inlined << 2 | frame->wrapper << 1 |
                                    frame->script};
    uint64_t hash = hash_text(hash_text(map_hash(0, numbers, sizeof numbers), frame->function), frame->file);
    return hash_text(hash_text(hash, frame->module), frame->build_id);
}

static int64_t remember(struct id_map *known, uint64_t hash, int64_t id)
{
    if (id)
        id_map_put(known, hash, (uint32_t)id);
    return id;
}

static int64_t write_frame(struct name_writer *writer, struct sql *sql, const struct frame *frame)
{
    uint64_t hash = hash_frame(frame);
    return id_map_get(&writer->frames, hash)
               ?: remember(&writer->frames, hash,
                           SQL_INSERT(sql, "INSERT INTO frame VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                                      SQL_TEXT(frame->function), SQL_TEXT(frame->file),
                                      SQL_NUMBER(frame->line ? (int64_t)frame->line : UNKNOWN),
                                      SQL_TEXT(frame->module), SQL_NUMBER(frame->address),
                                      SQL_NUMBER(frame->offset), SQL_NUMBER(frame->inlined),
                                      SQL_NUMBER(frame->wrapper), SQL_NUMBER(frame->script),
                                      SQL_TEXT(frame->build_id)));
}

int64_t names_write_stack(struct name_writer *writer, struct sql *sql, const frame_list *frames,
                          const char *location)
{
    scoped_free int64_t *ids = xcalloc(frames->count, sizeof *ids);
    for (size_t i = 0; i < frames->count; i++)
        ids[i] = write_frame(writer, sql, &frames->items[i]);
    uint64_t hash = hash_text(map_hash(0, ids, frames->count * sizeof *ids), location);
    if (id_map_get(&writer->stacks, hash))
        return id_map_get(&writer->stacks, hash);
    int64_t id = SQL_INSERT(sql, "INSERT INTO stack VALUES (NULL, ?)", SQL_TEXT(location));
    for (size_t i = 0; i < frames->count; i++)
        SQL_INSERT(sql, "INSERT INTO stack_frame VALUES (?, ?, ?)", SQL_NUMBER(id), SQL_NUMBER(i),
                   SQL_NUMBER(ids[i]));
    return remember(&writer->stacks, hash, id);
}

int64_t names_write_type(struct name_writer *writer, struct sql *sql, const struct type_stats *type,
                         uint64_t occurrence)
{
    uint64_t hash =
        hash_text(hash_text(map_hash(0, &occurrence, sizeof occurrence), type->name), type->language);
    return id_map_get(&writer->types, hash)
               ?: remember(&writer->types, hash,
                           SQL_INSERT(sql, "INSERT INTO type VALUES (NULL, ?, ?)", SQL_TEXT(type->name),
                                      SQL_TEXT(type->language)));
}

int64_t names_write_backtrace(struct name_writer *writer, struct sql *sql,
                              const struct backtrace_stats *backtrace)
{
    int64_t stack = names_write_stack(writer, sql, &backtrace->frames, NULL);
    uint64_t hash = hash_text(map_hash(0, &stack, sizeof stack), backtrace->type);
    return id_map_get(&writer->backtraces, hash)
               ?: remember(&writer->backtraces, hash,
                           SQL_INSERT(sql, "INSERT INTO backtrace VALUES (NULL, ?, ?)",
                                      SQL_TEXT(backtrace->type), SQL_NUMBER(stack)));
}

void name_writer_deinit(struct name_writer *writer)
{
    id_map_deinit(&writer->frames);
    id_map_deinit(&writer->stacks);
    id_map_deinit(&writer->types);
    id_map_deinit(&writer->backtraces);
}

// The entry for the id in the row's first column, zeroed if new. A file may repeat an id.
static void *entry_for(struct map *map, sqlite3_stmt *row, size_t size)
{
    uint64_t id = (uint64_t)sql_number(row, 0);
    if (!map_get(map, id))
        map_put(map, id, xcalloc(1, size));
    return map_get(map, id);
}

static const char *kept_text(struct names *names, sqlite3_stmt *row, int column)
{
    return notes_keep(&names->text, sql_text(row, column));
}

static void read_frames(struct names *names, struct sql *sql)
{
#define FRAME_COLUMNS "id, function, file, line, module, address, module_offset, inlined, wrapper, script"
    const char *query = sql_has_column(sql, "frame", "build_id")
                            ? "SELECT " FRAME_COLUMNS ", build_id FROM frame"
                            : "SELECT " FRAME_COLUMNS ", NULL FROM frame";
    sqlite3_stmt *row = sql_query(sql, query, NULL, 0);
    while (sql_next(sql, row))
        *(struct frame *)entry_for(&names->frames, row, sizeof(struct frame)) =
            (struct frame){.function = kept_text(names, row, 1),
                           .file = kept_text(names, row, 2),
                           .line = (unsigned)sqlite3_column_int64(row, 3),
                           .module = kept_text(names, row, 4),
                           .build_id = kept_text(names, row, 10),
                           .address = (uint64_t)sql_number(row, 5),
                           .offset = (uint64_t)sql_number(row, 6),
                           .inlined = sql_number(row, 7) == 1,
                           .wrapper = sql_number(row, 8) == 1,
                           .script = sql_number(row, 9) == 1};
}

static bool read_stacks(struct names *names, struct sql *sql)
{
    sqlite3_stmt *row = sql_query(sql, "SELECT id, location FROM stack", NULL, 0);
    while (sql_next(sql, row)) {
        struct stack *stack = entry_for(&names->stacks, row, sizeof *stack);
        if (sql_text(row, 1) && !stack->blame)
            stack_set_location(stack, sql_text(row, 1));
    }
    row = sql_query(sql, "SELECT stack, frame FROM stack_frame ORDER BY stack, depth", NULL, 0);
    while (sql_next(sql, row)) {
        struct stack *stack = map_get(&names->stacks, (uint64_t)sql_number(row, 0));
        const struct frame *frame = map_get(&names->frames, (uint64_t)sql_number(row, 1));
        if (!stack || !frame)
            return false;
        vec_push(&stack->frames, *frame);
    }
    return true;
}

static bool read_objects(struct names *names, struct sql *sql)
{
    sqlite3_stmt *row = sql_query(sql, "SELECT id, name, language FROM type", NULL, 0);
    while (sql_next(sql, row))
        *(struct named_type *)entry_for(&names->types, row, sizeof(struct named_type)) =
            (struct named_type){kept_text(names, row, 1) ?: "", kept_text(names, row, 2)};
    row = sql_query(sql, "SELECT id, type, stack FROM backtrace", NULL, 0);
    while (sql_next(sql, row)) {
        struct stack *stack = map_get(&names->stacks, (uint64_t)sql_number(row, 2));
        if (!stack)
            return false;
        *(struct named_backtrace *)entry_for(&names->backtraces, row, sizeof(struct named_backtrace)) =
            (struct named_backtrace){kept_text(names, row, 1) ?: "", stack};
    }
    return true;
}

bool names_read(struct names *names, struct sql *sql)
{
    *names = (struct names){0};
    read_frames(names, sql);
    return read_stacks(names, sql) && read_objects(names, sql);
}

void names_complete(struct names *names)
{
    map_each (entry, &names->frames)
        late_names_note(&names->late, entry->value);
    map_each (entry, &names->stacks) {
        struct stack *stack = entry->value;
        if (!late_names_apply(&names->late, &stack->frames) || !stack->blame)
            continue;
        map_put(&names->old_locations, (uintptr_t)stack, (void *)stack->blame->location);
        stack_set_location(stack, NULL);
    }
}

const char *names_renew_location(const struct names *names, struct stack *stack, const char *location)
{
    const char *old = stack && location ? map_get(&names->old_locations, (uintptr_t)stack) : NULL;
    return old && strcmp(old, location) == 0 ? stack_location(stack) : location;
}

static void free_all(struct map *map)
{
    map_each (entry, map)
        free(entry->value);
    map_deinit(map);
}

void names_deinit(struct names *names)
{
    map_each (entry, &names->stacks)
        stack_deinit(entry->value);
    free_all(&names->frames);
    free_all(&names->stacks);
    free_all(&names->types);
    free_all(&names->backtraces);
    map_deinit(&names->old_locations);
    late_names_deinit(&names->late);
    notes_deinit(&names->text);
}
