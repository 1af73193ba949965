// The names of types.
#include "python/heap.h"

#include <string.h>

#define FIRST_ATTRIBUTES 4096

// A new string, or NULL if the object is no str.
static char *text_of(struct python_heap *heap, uint64_t string)
{
    const struct type *type = python_type_of(heap, string);
    unsigned state = python_string_state(heap, string), width = STRING_WIDTH(state);
    if (!type || type->shape != SHAPE_STR || (width != 1 && width != 2 && width != 4))
        return NULL;
    uint64_t at = string + python_text_offset(heap->python.layout, state);
    uint64_t length = MIN(space_word(&heap->space, string + OBJECT_SIZE), NAME_MAX_LENGTH);
    uint8_t characters[4 * NAME_MAX_LENGTH] = {0};
    memory_read(heap->space.memory, state & STRING_COMPACT ? at : space_word(&heap->space, at), characters,
                length * width);
    char *text = xcalloc(4 * length + 1, 1), *end = text;
    for (uint64_t i = 0; i < length; i++) {
        uint32_t point = 0;
        memcpy(&point, characters + i * width, width);
        end += script_encode(point, end);
    }
    return text;
}

// In both forms of a dict's entry, the value follows the key.
static char *module_of(struct python_heap *heap, uint64_t type)
{
    static const char key[] = "__module__";
    uint64_t dict = space_word(&heap->space, type + TYPE_DICT);
    const struct type *dict_type = python_type_of(heap, dict);
    struct word_run entries =
        dict_type ? python_footprint(heap, dict, dict_type).table : (struct word_run){0};
    for (uint64_t i = 0; i < MIN(entries.words, FIRST_ATTRIBUTES); i++) {
        uint64_t word = space_word(&heap->space, entries.start + 8 * i);
        scoped_free char *name =
            space_word(&heap->space, word + OBJECT_SIZE) == strlen(key) ? text_of(heap, word) : NULL;
        if (name && strcmp(name, key) == 0)
            return text_of(heap, space_word(&heap->space, entries.start + 8 * (i + 1)));
    }
    return NULL;
}

char *python_type_name(struct python_heap *heap, const struct type *type)
{
    if (!(type->flags & TYPE_HEAP))
        return python_c_name(heap, type->address);
    scoped_free char *module = module_of(heap, type->address);
    scoped_free char *name =
        text_of(heap, space_word(&heap->space, type->address + heap->python.layout->type_name));
    if (!name || !module)
        return python_c_name(heap, type->address);
    return strcmp(module, "builtins") == 0 ? TAKE(name) : xasprintf("%s.%s", module, name);
}
