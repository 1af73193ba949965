// `object`: fields, elements, a string's text, or a Ruby object's variables.
#include "jvm/objects/browse.h"

#include "jvm/objects/jruby.h"
#include "jvm/objects/values.h"

#include <string.h>

static void add_value(struct mirror *mirror, struct object_list *list, const char *field, const char *type,
                      struct java_value value)
{
    bool is_object = value_is_object(value.letter);
    if (is_object && browse_add(mirror, list, value.bits, field))
        return;
    scoped_free char *text =
        !is_object ? primitive_text(value) : xstrdup(value.bits ? "(collected)" : "null");
    object_list_add(list,
                    (struct object_row){.type = type, .field = field, .value = text, .size_bytes = UNKNOWN});
}

static void add_elements(struct mirror *mirror, uint64_t array, const struct java_class *class, size_t limit,
                         struct object_list *list)
{
    scoped_vec value_list values = {0};
    const char *type = notes_format(&list->notes, "%.*s", (int)strlen(class->name) - 2, class->name);
    mirror_elements(mirror, array, 0, limit, &values);
    for (size_t i = 0; i < values.count; i++)
        add_value(mirror, list, notes_format(&list->notes, "[%zu]", i), type, values.items[i]);
    list->total = mirror_length(mirror, array);
}

// A field that is shadowed by a subclass's is qualified with its class name.
static const char *field_name(struct object_list *list, const field_list *fields,
                              const struct named_value *item)
{
    const struct java_field *field = item->field;
    if (field->is_static)
        return notes_format(&list->notes, "static %s", field->name);
    while (++item < fields->items + fields->count)
        if (!item->field->is_static && strcmp(item->field->name, field->name) == 0)
            return notes_format(&list->notes, "%s.%s", field->owner->name, field->name);
    return field->name;
}

static void add_fields(struct mirror *mirror, uint64_t object, const struct java_class *class, size_t limit,
                       struct object_list *list)
{
    scoped_vec field_list fields = {0};
    const struct java_class *meant =
        class_is(class, "java.lang.Class") ? mirror_reflected(mirror, object) : NULL;
    if (meant)
        mirror_statics(mirror, meant, &fields);
    mirror_fields(mirror, object, &fields);
    vec_each (item, &fields)
        if (list->rows.count <= limit)
            add_value(mirror, list, field_name(list, &fields, item), item->field->type, item->value);
}

static void add_text(struct mirror *mirror, uint64_t string, struct object_list *list)
{
    scoped_free char *text = quoted(string_text(mirror, string, STRING_CHARS_MAX));
    object_list_add(list, (struct object_row){
                              .type = list->type, .field = "(text)", .value = text, .size_bytes = UNKNOWN});
}

bool browse_fields(struct mirror *mirror, const struct object_request *request, struct object_list *list,
                   struct error *err)
{
    const struct java_class *class = mirror_class_of(mirror, request->id);
    if (!class)
        return browse_exists(mirror, 0, err);
    scoped_free char *ruby = jruby_class_name(mirror, request->id, class);
    SCOPED(variables_deinit) variable_list variables = {0};
    list->type = notes_keep(&list->notes, ruby ?: class->name);
    jruby_variables(mirror, request->id, browse_limit(request) + 1, &variables);
    vec_each (variable, &variables)
        add_value(mirror, list, variable->name, NULL, variable->value);
    if (class_is(class, "java.lang.String"))
        add_text(mirror, request->id, list);
    if (class->is_array)
        add_elements(mirror, request->id, class, browse_limit(request), list);
    else if (!variables.count)
        add_fields(mirror, request->id, class, browse_limit(request), list);
    browse_cut(list, browse_limit(request));
    return true;
}
