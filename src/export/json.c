#include "base/text.h"
#include "base/units.h"
#include "export/writers.h"

#include <jansson.h>
#include <math.h>

// Only ASCII goes out, so that no control character of a target's reaches a terminal.
#define FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

static json_t *row_json(const struct table *table, size_t row);

static json_t *text_json(const char *text)
{
    scoped_free char *valid = text ? text_valid(text) : NULL;
    return valid ? json_string(valid) : json_null();
}

static json_t *frame_json(const struct frame *frame)
{
    json_t *object = json_pack(
        "{so so so so so sb}", "function", text_json(frame->function), "file", text_json(frame->file), "line",
        frame->line ? json_integer(frame->line) : json_null(), "module", text_json(frame->module), "address",
        frame->address ? json_sprintf("0x%lx", frame->address) : json_null(), "inlined", frame->inlined);
    if (frame->module && frame->address) {
        json_object_set_new(object, "build_id", text_json(frame->build_id));
        json_object_set_new(object, "module_offset", json_sprintf("0x%lx", frame->offset));
    }
    return object;
}

static json_t *frames_json(struct stack *stack)
{
    json_t *frames = json_array();
    stack_borrow(stack);
    vec_each (frame, stack_frames(stack))
        json_array_append_new(frames, frame_json(frame));
    return frames;
}

static json_t *nested_json(const struct table *table)
{
    json_t *rows = json_array();
    for (size_t row = 0; row < table_rows(table); row++)
        json_array_append_new(rows, row_json(table, row));
    return rows;
}

static json_t *cell_json(enum column_type type, union cell cell)
{
    if (!cell_is_known(type, cell))
        return json_null();
    switch (type) {
    case COLUMN_ADDRESS:
        return json_sprintf("0x%lx", (uint64_t)cell.number);
    case COLUMN_TIME:
        return json_string(format_time(cell.number).text);
    case COLUMN_BOOL:
        return json_boolean(cell.number);
    case COLUMN_TEXT:
        return text_json(cell.text);
    case COLUMN_LOCATION:
        return text_json(stack_location(cell.stack));
    case COLUMN_FRAMES:
        return frames_json(cell.stack);
    case COLUMN_TABLE:
        return nested_json(cell.table);
    default:
        return type < COLUMN_REAL ? json_integer(cell.number) : json_real(round(cell.real * 1000) / 1000) ?: json_null();
    }
}

static json_t *row_json(const struct table *table, size_t row)
{
    json_t *object = json_object();
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *column = table->columns.items[i];
        json_object_set_new(object, column->key, cell_json(column->type, table_row(table, row)[i]));
    }
    return object;
}

// Takes `value`.
static void dump(FILE *out, const char *before, json_t *value, size_t flags)
{
    fputs(before, out);
    json_dumpf(value, out, FLAGS | flags);
    json_decref(value);
}

static json_t *heading(const struct table *table)
{
    return json_pack("{so so}", "report", text_json(table->report), "pid",
                     table->pid ? json_integer(table->pid) : json_null());
}

// Row by row, so that a table of any length needs the memory of one.
void write_json(FILE *out, const struct table *table)
{
    dump(out, "{", heading(table), JSON_EMBED);
    dump(out, ",",
         json_pack("{ss sb sb sI}", "time", format_time(table->time_ms).text, "estimated", table->estimated,
                   "incomplete", table->incomplete, "total_rows", (json_int_t)table->total_rows),
         JSON_EMBED);
    fputs(",\"rows\":[", out);
    for (size_t row = 0; row < table_rows(table) && !ferror(out); row++)
        dump(out, row ? "," : "", row_json(table, row), 0);
    json_t *notes = json_array();
    vec_each (note, &table->notes)
        json_array_append_new(notes, text_json(*note));
    dump(out, "],\"notes\":", notes, 0);
    if (table->summary.count) {
        json_t *summary = json_array();
        vec_each (sentence, &table->summary)
            json_array_append_new(summary, text_json(*sentence));
        dump(out, ",\"summary\":", summary, 0);
    }
    fputs("}\n", out);
}

void write_json_error(FILE *out, const struct table *table, const char *message)
{
    json_t *object = heading(table);
    json_object_set_new(object, "error", text_json(message));
    dump(out, "", object, 0);
    fputc('\n', out);
}
