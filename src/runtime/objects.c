// The lists that a source of objects fills.
#include "runtime/objects.h"
#include "symbols/recursion.h"

#include <math.h>
#include <string.h>

const char *notes_keep(struct notes *notes, const char *text)
{
    return strings_keep(&notes->strings, text);
}

const char *notes_format(struct notes *notes, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    scoped_free char *text = xvasprintf(format, args);
    va_end(args);
    return notes_keep(notes, text);
}

void notes_add(struct notes *notes, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    scoped_free char *text = xvasprintf(format, args);
    va_end(args);
    vec_push(&notes->lines, notes_keep(notes, text));
}

void notes_deinit(struct notes *notes)
{
    strings_deinit(&notes->strings);
    vec_deinit(&notes->lines);
    *notes = (struct notes){0};
}

struct type_stats *type_list_add(struct type_list *list, const char *name)
{
    return vec_push(&list->rows, (struct type_stats){.name = notes_keep(&list->notes, name),
                                                     .live_count = UNKNOWN,
                                                     .live_bytes = UNKNOWN,
                                                     .total_count = UNKNOWN,
                                                     .total_bytes = UNKNOWN,
                                                     .avg_age_gcs = NAN,
                                                     .backtraces = UNKNOWN});
}

void type_list_deinit(struct type_list *list)
{
    vec_deinit(&list->rows);
    map_deinit(&list->by_name);
    notes_deinit(&list->notes);
}

// A target can make up any figure, so a sum that overflows is unknown.
static int64_t add_known(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return a == UNKNOWN || b == UNKNOWN || __builtin_add_overflow(a, b, &sum) ? UNKNOWN : sum;
}

void type_list_add_live(struct type_list *list, const char *name, int64_t count, int64_t bytes)
{
    uint64_t key = (uintptr_t)notes_keep(&list->notes, name);
    size_t number = (uintptr_t)map_get(&list->by_name, key);
    struct type_stats *type = number ? &list->rows.items[number - 1] : type_list_add(list, name);
    type->live_count = add_known(number ? type->live_count : 0, count);
    type->live_bytes = add_known(number ? type->live_bytes : 0, bytes);
    if (!number)
        map_put(&list->by_name, key, (void *)(uintptr_t)list->rows.count);
}

static double mean_age(double age, int64_t count, const struct backtrace_stats *more)
{
    if (count <= 0 || more->total_count <= 0)
        return count <= 0 ? more->avg_age_gcs : age;
    return (age * (double)count + more->avg_age_gcs * (double)more->total_count) /
           ((double)count + (double)more->total_count);
}

// These keys are for a row whose text is kept, so that equal texts are equal pointers.
static uint64_t type_key(const struct backtrace_stats *row)
{
    return map_hash(0, &row->type, sizeof row->type);
}

static uint64_t extend_key(uint64_t key, const struct frame *frame)
{
    uint64_t parts[] = {(uintptr_t)frame->function, (uintptr_t)frame->file, (uintptr_t)frame->module,
                        frame->line, frame->address};
    return map_hash(key, parts, sizeof parts);
}

static uint64_t stack_key(const struct backtrace_stats *row)
{
    uint64_t key = type_key(row);
    vec_each (frame, &row->frames)
        key = extend_key(key, frame);
    return key;
}

void backtrace_list_add(struct backtrace_list *list, const struct backtrace_stats *row)
{
    struct backtrace_stats copy = *row;
    copy.type = notes_keep(&list->notes, row->type);
    copy.frames = (frame_list){0};
    vec_each (frame, &row->frames) {
        struct frame *kept = vec_push(&copy.frames, *frame);
        kept->function = notes_keep(&list->notes, frame->function);
        kept->file = notes_keep(&list->notes, frame->file);
        kept->module = notes_keep(&list->notes, frame->module);
        kept->build_id = notes_keep(&list->notes, frame->build_id);
    }
    recursion_fold_frames(&copy.frames);
    uint64_t key = stack_key(&copy);
    size_t number = (uintptr_t)map_get(&list->by_stack, key);
    if (!number) {
        vec_push(&list->rows, copy);
        map_put(&list->by_stack, key, (void *)(uintptr_t)list->rows.count);
        return;
    }
    struct backtrace_stats *same = &list->rows.items[number - 1];
    same->avg_age_gcs = mean_age(same->avg_age_gcs, same->total_count, row);
    same->total_count = add_known(same->total_count, row->total_count);
    same->total_bytes = add_known(same->total_bytes, row->total_bytes);
    same->live_count = add_known(same->live_count, row->live_count);
    same->live_bytes = add_known(same->live_bytes, row->live_bytes);
    vec_deinit(&copy.frames);
}

void backtrace_list_add_cut(struct backtrace_list *list, const struct backtrace_stats *row, unsigned depth)
{
    struct backtrace_stats cut = *row;
    if (!depth && row->frames.count)
        cut.frames.items += stack_blamed(&(struct stack){.frames = row->frames}) - row->frames.items;
    cut.frames.count = MIN(row->frames.count, MAX(depth, 1));
    backtrace_list_add(list, &cut);
}

void backtrace_list_find_continued(const struct backtrace_list *list, bool *continued)
{
    vec_each (row, &list->rows) {
        uint64_t key = type_key(row);
        for (size_t i = 0; i + 1 < row->frames.count; i++) {
            key = extend_key(key, &row->frames.items[i]);
            size_t number = (uintptr_t)map_get(&list->by_stack, key);
            if (number)
                continued[number - 1] = true;
        }
    }
}

void type_list_add_backtraces(struct type_list *types, const struct backtrace_list *backtraces, int64_t live)
{
    SCOPED(map_deinit) struct map numbers = {0};
    for (size_t i = 0; i < types->rows.count; i++) {
        struct type_stats *type = &types->rows.items[i];
        type->total_count = type->total_bytes = type->backtraces = 0;
        map_put(&numbers, (uintptr_t)notes_keep(&types->notes, type->name), (void *)(uintptr_t)(i + 1));
    }
    vec_each (row, &backtraces->rows) {
        const char *name = notes_keep(&types->notes, row->type);
        size_t number = (uintptr_t)map_get(&numbers, (uintptr_t)name);
        if (!number) {
            vec_push(&types->rows, (struct type_stats){.name = name, .live_count = live, .live_bytes = live});
            map_put(&numbers, (uintptr_t)name, (void *)(uintptr_t)(number = types->rows.count));
        }
        struct type_stats *type = &types->rows.items[number - 1];
        type->avg_age_gcs = mean_age(type->avg_age_gcs, type->total_count, row);
        type->total_count = add_known(type->total_count, row->total_count);
        type->total_bytes = add_known(type->total_bytes, row->total_bytes);
        type->backtraces++;
    }
    types->notes.estimated |= backtraces->notes.estimated;
    types->notes.incomplete |= backtraces->notes.incomplete;
}

void backtrace_list_deinit(struct backtrace_list *list)
{
    vec_each (row, &list->rows)
        vec_deinit(&row->frames);
    vec_deinit(&list->rows);
    map_deinit(&list->by_stack);
    notes_deinit(&list->notes);
}

struct heap_event heap_event_unknown(enum heap_event_kind kind, int64_t time_ms)
{
    return (struct heap_event){.kind = kind,
                               .time_ms = time_ms,
                               .before_bytes = UNKNOWN,
                               .after_bytes = UNKNOWN,
                               .before_objects = UNKNOWN,
                               .after_objects = UNKNOWN,
                               .heap_bytes = UNKNOWN,
                               .live_bytes = UNKNOWN,
                               .pause_ms = NAN};
}

struct heap_totals heap_totals_unknown(void)
{
    return (struct heap_totals){.heap_bytes = UNKNOWN,
                                .used_bytes = UNKNOWN,
                                .allocated_bytes = UNKNOWN,
                                .allocated_objects = UNKNOWN,
                                .collections = UNKNOWN,
                                .resizes = UNKNOWN,
                                .depth = UNKNOWN,
                                .sample_bytes = UNKNOWN};
}

void object_list_add(struct object_list *list, struct object_row row)
{
    row.type = notes_keep(&list->notes, row.type);
    row.field = notes_keep(&list->notes, row.field);
    row.value = notes_keep(&list->notes, row.value);
    vec_push(&list->rows, row);
}

void object_list_deinit(struct object_list *list)
{
    vec_deinit(&list->rows);
    notes_deinit(&list->notes);
}
