#include "python/names.h"

#include "agent/stacks/reader.h"

#include <ctype.h>
#include <string.h>

#define FIRST_ATTRIBUTES 4096

char *python_text(struct python_heap *heap, uint64_t string, size_t limit)
{
    unsigned state = python_string_state(heap, string), width = STRING_WIDTH(state);
    if (!python_type_if(heap, string, SHAPE_STR) || (width != 1 && width != 2 && width != 4))
        return NULL;
    uint64_t at = string + python_text_offset(heap->python.layout, state);
    uint64_t length = MIN(space_word(&heap->space, string + OBJECT_SIZE), MIN(limit, NAME_MAX_LENGTH));
    uint8_t characters[4 * NAME_MAX_LENGTH];
    space_read(&heap->space, state & STRING_COMPACT ? at : space_word(&heap->space, at), characters,
               length * width);
    char *text = xcalloc(4 * length + 1, 1), *end = text;
    for (uint64_t i = 0; i < length; i++) {
        uint32_t point = 0;
        memcpy(&point, characters + i * width, width);
        end += script_encode(point, end);
    }
    return text;
}

char *python_identifier(struct python_heap *heap, uint64_t string)
{
    scoped_free char *text = python_text(heap, string, NAME_MAX_LENGTH);
    if (!text || !*text || isdigit((uint8_t)*text))
        return NULL;
    for (const uint8_t *at = (const uint8_t *)text; *at; at++)
        if (*at < 0x80 && *at != '_' && !isalnum(*at))
            return NULL;
    return TAKE(text);
}

struct lookup {
    struct python_heap *heap;
    const char *name;
    uint64_t value;
};

static bool compare_name(void *context, const struct member *member)
{
    struct lookup *lookup = context;
    if (!member->name || space_word(&lookup->heap->space, member->name + OBJECT_SIZE) != strlen(lookup->name))
        return true;
    scoped_free char *name = python_text(lookup->heap, member->name, NAME_MAX_LENGTH);
    if (name && strcmp(name, lookup->name) == 0)
        lookup->value = member->target;
    return !lookup->value;
}

uint64_t python_lookup(struct python_heap *heap, uint64_t object, const char *name)
{
    struct lookup lookup = {heap, name, 0};
    python_each_member(heap, object, FIRST_ATTRIBUTES, compare_name, &lookup);
    return lookup.value;
}

char *python_lookup_text(struct python_heap *heap, uint64_t object, const char *name)
{
    return python_text(heap, python_lookup(heap, object, name), NAME_MAX_LENGTH);
}

char *python_type_name(struct python_heap *heap, uint64_t type)
{
    struct space *space = &heap->space;
    if (!(space_word(space, type + TYPE_FLAGS) & TYPE_HEAP))
        return python_c_name(heap, type);
    scoped_free char *module = python_lookup_text(heap, space_word(space, type + TYPE_DICT), "__module__");
    scoped_free char *name =
        python_text(heap, space_word(space, type + heap->python.layout->type_name), NAME_MAX_LENGTH);
    if (!name || !module)
        return python_c_name(heap, type);
    return strcmp(module, "builtins") == 0 ? TAKE(name) : xasprintf("%s.%s", module, name);
}

// A decorator's wrapper takes the name and the module of what it wraps, but not its globals.
char *python_function_name(struct python_heap *heap, uint64_t function)
{
    struct space *space = &heap->space;
    scoped_free char *name =
        python_text(heap, space_word(space, function + heap->python.layout->function_name), NAME_MAX_LENGTH);
    scoped_free char *module = python_text(
        heap, space_word(space, function + heap->python.layout->function_module), NAME_MAX_LENGTH);
    return name && module && !strchr(name, '<') ? xasprintf("%s.%s", module, name) : NULL;
}

static char *declared_name(struct python_heap *heap, uint64_t type, uint64_t offset)
{
    scoped_vec declared_members members = python_declared_members(heap, type);
    vec_each (member, &members)
        if (member->offset == offset)
            return space_string(&heap->space, member->name, NAME_MAX_LENGTH);
    return NULL;
}

// Fields that their types do not declare.
static const char *function_field(const struct python_layout *layout, uint64_t offset)
{
    return offset == layout->function_defaults           ? "__defaults__"
           : offset == layout->function_keyword_defaults ? "__kwdefaults__"
           : offset == layout->function_code             ? "__code__"
           : offset == layout->function_name             ? "__qualname__"
                                                         : NULL;
}

static const struct {
    const char *type;
    uint64_t offset;
    const char *name;
} known_fields[] = {
    {"numpy.ndarray", 48, "base"},
    {"numpy.ndarray", 56, "dtype"},
    {"traceback", 16, "tb_next"},
    {"frame", 16, "f_back"},
};

char *python_member_name(struct python_heap *heap, uint64_t object, const struct member *member)
{
    if (member->role >= ROLE_ATTRIBUTE)
        return python_identifier(heap, member->name);
    if (member->role != ROLE_FIELD)
        return NULL;
    uint64_t type = space_word(&heap->space, object + OBJECT_TYPE), offset = member->word - object;
    const char *known =
        python_type_if(heap, object, SHAPE_FUNCTION) ? function_field(heap->python.layout, offset) : NULL;
    if (known)
        return xstrdup(known);
    scoped_free char *type_name = python_c_name(heap, type);
    for (size_t i = 0; i < COUNT_OF(known_fields); i++)
        if (known_fields[i].offset == offset && strcmp(known_fields[i].type, type_name) == 0)
            return xstrdup(known_fields[i].name);
    return declared_name(heap, type, offset);
}
