// `object`, and the glimpses of values. Only here is the program's data shown.
#include "base/text.h"
#include "base/units.h"
#include "python/names.h"

#include <string.h>

#define GLIMPSE_CHARACTERS 60
#define DIGIT_BITS 30
#define DIGITS_MAX 3
#define FIELD_ROWS_MAX 100000UL

enum {
    INTEGER_DIGITS = 24,
    FLOAT_VALUE = 16,
    SET_USED = 24,
};

bool python_integer(struct python_heap *heap, uint64_t object, __int128 *value)
{
    int64_t size = (int64_t)space_word(&heap->space, object + OBJECT_SIZE);
    bool is_tagged = heap->python.layout->minor >= 12, negative = is_tagged ? (size & 3) == 2 : size < 0;
    uint64_t digits = is_tagged ? (uint64_t)size >> 3 : negative ? -(uint64_t)size : (uint64_t)size;
    if (!python_type_if(heap, object, SHAPE_INT) || digits > DIGITS_MAX)
        return false;
    for (*value = 0; digits--;)
        *value = *value << DIGIT_BITS | space_number(&heap->space, object + INTEGER_DIGITS + 4 * digits, 4);
    *value = negative ? -*value : *value;
    return true;
}

static char *glimpse_integer(struct python_heap *heap, uint64_t object, const char *type)
{
    __int128 value = 0;
    if (!python_integer(heap, object, &value) || value != (int64_t)value)
        return NULL;
    return strcmp(type, "bool") == 0 ? xstrdup(value ? "True" : "False") : xasprintf("%ld", (int64_t)value);
}

static char *glimpse_float(struct python_heap *heap, uint64_t object)
{
    double value = 0;
    space_read(&heap->space, object + FLOAT_VALUE, &value, sizeof value);
    return xasprintf("%.15g", value);
}

static char *glimpse_string(struct python_heap *heap, uint64_t object)
{
    scoped_free char *text = python_text(heap, object, GLIMPSE_CHARACTERS);
    bool is_cut = python_count(heap, object + OBJECT_SIZE) > GLIMPSE_CHARACTERS;
    return text ? xasprintf("\"%s\"%s", text, is_cut ? "..." : "") : NULL;
}

static char *glimpse_length(struct python_heap *heap, uint64_t word, const char *unit)
{
    uint64_t length = python_count(heap, word);
    return xasprintf("%s %s%s", format_count((int64_t)length).text, unit, length == 1 ? "" : "s");
}

char *python_glimpse(struct python_heap *heap, uint64_t object)
{
    const struct type *type = python_type_of(heap, object);
    if (!type)
        return NULL;
    scoped_free char *name = python_c_name(heap, type->address);
    switch (type->shape) {
    case SHAPE_STR:
        return glimpse_string(heap, object);
    case SHAPE_INT:
        return glimpse_integer(heap, object, name);
    case SHAPE_FLOAT:
        return glimpse_float(heap, object);
    case SHAPE_BYTES:
    case SHAPE_BYTEARRAY:
        return glimpse_length(heap, object + OBJECT_SIZE, "byte");
    case SHAPE_ARRAY:
    case SHAPE_LIST:
    case SHAPE_TUPLE:
    case SHAPE_DICT:
    case SHAPE_ORDERED_DICT:
    case SHAPE_DEQUE:
        return glimpse_length(heap, object + OBJECT_SIZE, "item");
    case SHAPE_SET:
        return glimpse_length(heap, object + SET_USED, "item");
    case SHAPE_TYPE:
        return python_type_name(heap, object);
    case SHAPE_MODULE:
        return python_lookup_text(heap, object, "__name__");
    case SHAPE_FUNCTION:
        return python_text(heap, space_word(&heap->space, object + heap->python.layout->function_name),
                           NAME_MAX_LENGTH);
    default:
        return strcmp(name, "NoneType") == 0 ? xstrdup("None") : NULL;
    }
}

struct inspection_of {
    struct python_heap *heap;
    uint64_t object;
    enum shape shape;
    size_t limit;
    struct object_list *list;
};

static void add_row(const struct inspection_of *of, const char *field, uint64_t target)
{
    const struct type *type = python_type_of(of->heap, target);
    struct footprint footprint;
    if (!type || !python_measure(of->heap, target, type, &footprint))
        return;
    scoped_free char *name = python_type_name(of->heap, type->address),
                     *value = python_glimpse(of->heap, target);
    object_list_add(of->list, (struct object_row){.id = target,
                                                  .type = name,
                                                  .field = field,
                                                  .value = value,
                                                  .size_bytes = (int64_t)footprint.bytes});
}

// A key that can be written out is the value's field; any other gets a row.
static void add_entry(const struct inspection_of *of, const struct member *member)
{
    bool is_plain = python_type_if(of->heap, member->name, SHAPE_STR) ||
                    python_type_if(of->heap, member->name, SHAPE_INT);
    scoped_free char *key = is_plain ? python_glimpse(of->heap, member->name) : NULL;
    struct notes *notes = &of->list->notes;
    if (!key)
        add_row(of, notes_format(notes, "key %lu", member->index), member->name);
    add_row(of, key ? notes_format(notes, "[%s]", key) : notes_format(notes, "value %lu", member->index),
            member->target);
}

static bool add_member(void *context, const struct member *member)
{
    const struct inspection_of *of = context;
    struct notes *notes = &of->list->notes;
    if (member->role == ROLE_TYPE || member->role == ROLE_DICT || member->role == ROLE_CLOSURE ||
        member->role == ROLE_FRAME || (member->role == ROLE_KEY && of->shape != SHAPE_SET))
        return true;
    if (of->list->rows.count >= of->limit) {
        of->list->total += python_type_of(of->heap, member->target) != NULL;
        return true;
    }
    scoped_free char *name = python_member_name(of->heap, of->object, member);
    if (name)
        add_row(of, name, member->target);
    else if (member->name)
        add_entry(of, member);
    else if (member->role == ROLE_FIELD)
        add_row(of, notes_format(notes, "+0x%lx", member->word - of->object), member->target);
    else
        add_row(of,
                notes_format(notes, "[%lu]", member->role == ROLE_KEY ? of->list->rows.count : member->index),
                member->target);
    of->list->total = of->list->rows.count;
    return true;
}

bool python_fields(struct target *target, const struct object_request *request, struct object_list *list,
                   struct error *err)
{
    SCOPED(python_close) struct python_heap heap;
    if (!python_open(&heap, &target->modules, err))
        return false;
    const struct type *type = python_type_of(&heap, request->id);
    struct footprint footprint;
    if (!type || !python_measure(&heap, request->id, type, &footprint))
        return error_set(err, "%#lx is no living object", request->id) ||
               error_remedy(err,
                            "`instances TYPE` lists some that are; add `native` for a block of malloc's");
    scoped_free char *name = python_type_name(&heap, type->address);
    list->type = notes_keep(&list->notes, name);
    if (type->shape != SHAPE_PLAIN && type->shape <= SHAPE_BYTEARRAY)
        add_row(&(struct inspection_of){.heap = &heap, .list = list}, "value", request->id);
    struct inspection_of of = {&heap, request->id, type->shape, MIN(request->limit, FIELD_ROWS_MAX), list};
    if (!python_each_member(&heap, request->id, 16 * NAMESPACE_WORDS_MAX, add_member, &of))
        list->total = 0;
    if (list->rows.count >= FIELD_ROWS_MAX)
        notes_add(&list->notes, "only the first %s can be shown", format_count(FIELD_ROWS_MAX).text);
    list->notes.incomplete = heap.space.missed_swap;
    if (heap.space.missed_swap)
        notes_add(&list->notes, "objects in swap are left out: reading them would bring them back in");
    return true;
}
