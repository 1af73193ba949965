#include "jvm/browse.h"

#include "base/text.h"
#include "jvm/jruby.h"
#include "jvm/names.h"
#include "jvm/values.h"

#include <string.h>

#define SEARCHED_ELEMENTS_MAX 16384 // over JDWP, which makes a handle for each

bool browse_add(struct mirror *mirror, struct object_list *list, uint64_t object, const char *field)
{
    const struct java_class *class = mirror_class_of(mirror, object);
    if (!class)
        return false;
    scoped_free char *ruby = jruby_class_name(mirror, object, class);
    scoped_free char *glimpse = (ruby ? jruby_glimpse : java_glimpse)(mirror, object, class);
    object_list_add(list, (struct object_row){.id = object,
                                              .type = ruby ?: class->name,
                                              .field = field,
                                              .value = glimpse,
                                              .size_bytes = mirror_size(mirror, object)});
    return true;
}

bool browse_exists(struct mirror *mirror, uint64_t object, struct error *err)
{
    return mirror_class_of(mirror, object) ||
           error_set(err, "there is no such object: it has been collected, or its id is not from this "
                          "inspection; `instances TYPE` gives ids");
}

static size_t row_limit(const struct object_request *request)
{
    return MAX(1, MIN(request->limit, BROWSE_ROWS_MAX));
}

// Callers ask the VM for one more than the limit, to learn whether there are more.
static void cut(struct object_list *list, size_t limit)
{
    if (list->rows.count <= limit)
        return;
    list->rows.count = limit;
    list->remarks.incomplete |= limit == BROWSE_ROWS_MAX;
    remarks_note(&list->remarks, "there are more than these %zu%s", limit,
                 limit == BROWSE_ROWS_MAX ? ", which is the most that can be listed" : "");
}

// Also without its package.
static bool is_called(const char *name, const char *typed)
{
    size_t length = strlen(name), typed_length = strlen(typed);
    return text_ends(name, typed) &&
           (length == typed_length || strchr(".$", name[length - typed_length - 1]));
}

static bool java_instances(struct mirror *mirror, const char *name, size_t limit, id_list *objects)
{
    bool found = false;
    vec_each (class, &mirror->loaded) {
        if (strcmp(class->name, name) == 0 && objects->count < limit) {
            found = true;
            mirror_instances(mirror, class->id, limit - objects->count, objects);
        }
    }
    return found;
}

// The full name of the one class that `typed` can mean, or NULL.
static const char *complete(const struct mirror *mirror, const char *typed, struct error *err)
{
    const char *found = NULL;
    struct nearest nearest = {.typed = typed};
    vec_each (class, &mirror->loaded) {
        if (!is_called(class->name, typed))
            continue;
        if (found && strcmp(found, class->name) != 0) {
            error_usage(err, "'%s' could be %s or %s; give its full name", typed, found, class->name);
            return NULL;
        }
        found = class->name;
    }
    if (found)
        return found;
    vec_each (class, &mirror->loaded)
        nearest_offer(&nearest, class->name);
    error_usage(err, "the JVM has loaded no class '%s'; the nearest is %s, and `types` lists them all", typed,
                nearest.best ?: "none");
    return NULL;
}

bool browse_instances(struct mirror *mirror, const struct object_request *request, struct object_list *list,
                      struct error *err)
{
    scoped_vec id_list objects = {0};
    scoped_free char *typed = name_from_binary(request->type);
    size_t wanted = row_limit(request) + 1;
    mirror_list_classes(mirror);
    if (!java_instances(mirror, typed, wanted, &objects) &&
        !jruby_instances(mirror, typed, wanted, &objects)) {
        const char *name = complete(mirror, typed, err);
        if (!name)
            return false;
        java_instances(mirror, name, wanted, &objects);
    }
    vec_each (object, &objects)
        browse_add(mirror, list, *object, NULL);
    cut(list, wanted - 1);
    return true;
}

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
    const char *type = remarks_format(&list->remarks, "%.*s", (int)strlen(class->name) - 2, class->name);
    mirror_elements(mirror, array, 0, limit, &values);
    for (size_t i = 0; i < values.count; i++)
        add_value(mirror, list, remarks_format(&list->remarks, "[%zu]", i), type, values.items[i]);
    list->total = mirror_length(mirror, array);
}

// A field that an heir's hides is named with its class.
static const char *field_name(struct object_list *list, const field_list *fields,
                              const struct named_value *item)
{
    const struct java_field *field = item->field;
    if (field->is_static)
        return remarks_format(&list->remarks, "static %s", field->name);
    while (++item < fields->items + fields->count)
        if (!item->field->is_static && strcmp(item->field->name, field->name) == 0)
            return remarks_format(&list->remarks, "%s.%s", field->owner->name, field->name);
    return field->name;
}

static void add_fields(struct mirror *mirror, uint64_t object, const struct java_class *class,
                       struct object_list *list)
{
    scoped_vec field_list fields = {0};
    const struct java_class *meant =
        class_is(class, "java.lang.Class") ? mirror_reflected(mirror, object) : NULL;
    if (meant)
        mirror_statics(mirror, meant, &fields);
    mirror_fields(mirror, object, &fields);
    vec_each (item, &fields)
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
    list->type = remarks_keep(&list->remarks, ruby ?: class->name);
    jruby_variables(mirror, request->id, row_limit(request) + 1, &variables);
    vec_each (variable, &variables)
        add_value(mirror, list, variable->name, NULL, variable->value);
    if (class_is(class, "java.lang.String"))
        add_text(mirror, request->id, list);
    if (class->is_array)
        add_elements(mirror, request->id, class, row_limit(request), list);
    else if (!variables.count)
        add_fields(mirror, request->id, class, list);
    cut(list, row_limit(request));
    return true;
}

static bool holds(struct java_value value, uint64_t referent)
{
    return value_is_object(value.letter) && value.bits == referent;
}

static const struct java_field *field_holding(const field_list *fields, uint64_t referent)
{
    vec_each (item, fields)
        if (holds(item->value, referent))
            return item->field;
    return NULL;
}

const struct java_field *static_holding(struct mirror *mirror, uint64_t object, uint64_t referent)
{
    scoped_vec field_list fields = {0};
    const struct java_class *meant = class_is(mirror_class_of(mirror, object), "java.lang.Class")
                                         ? mirror_reflected(mirror, object)
                                         : NULL;
    if (meant)
        mirror_statics(mirror, meant, &fields);
    return field_holding(&fields, referent);
}

static char *element_link(struct mirror *mirror, const struct edge *edge, uint64_t referent)
{
    scoped_vec value_list values = {0};
    if (edge->index != EDGE_INDEX_UNKNOWN)
        return xasprintf("[%zu]", edge->index);
    if (mirror_length(mirror, edge->referrer) <= SEARCHED_ELEMENTS_MAX)
        mirror_elements(mirror, edge->referrer, 0, SEARCHED_ELEMENTS_MAX, &values);
    for (size_t i = 0; i < values.count; i++)
        if (holds(values.items[i], referent))
            return xasprintf("[%zu]", i);
    return xstrdup("[?]");
}

// NULL for what no field shows: an object's class, a class's loader or constants.
static char *field_link(struct mirror *mirror, uint64_t referrer, uint64_t referent)
{
    SCOPED(variables_deinit) variable_list variables = {0};
    jruby_variables(mirror, referrer, 0, &variables);
    vec_each (variable, &variables)
        if (holds(variable->value, referent))
            return xstrdup(variable->name);
    const struct java_field *field = static_holding(mirror, referrer, referent);
    if (field)
        return xasprintf("static %s", field->name);
    scoped_vec field_list fields = {0};
    mirror_fields(mirror, referrer, &fields);
    field = field_holding(&fields, referent);
    return field ? xstrdup(field->name) : NULL;
}

static char *link_text(struct mirror *mirror, const struct edge *edge, uint64_t referent)
{
    switch (edge->kind) {
    case EDGE_FIELD:
        return field_link(mirror, edge->referrer, referent);
    case EDGE_ELEMENT:
        return element_link(mirror, edge, referent);
    case EDGE_STACK:
        return xasprintf("local in %s", edge->frame);
    case EDGE_JNI_LOCAL:
        return xstrdup("JNI local");
    case EDGE_JNI_GLOBAL:
        return xstrdup("JNI global");
    default:
        return xstrdup("held by the VM");
    }
}

void browse_add_edge(struct mirror *mirror, struct object_list *list, const struct edge *edge,
                     uint64_t referent)
{
    scoped_free char *link = link_text(mirror, edge, referent);
    if (!browse_add(mirror, list, edge->referrer, link))
        object_list_add(list, (struct object_row){.type = edge->kind >= EDGE_STACK ? "(root)" : "(collected)",
                                                  .field = link,
                                                  .size_bytes = UNKNOWN});
}

bool browse_referrers(struct mirror *mirror, const struct object_request *request, struct object_list *list,
                      struct error *err)
{
    scoped_edges edge_list edges = {0};
    if (!browse_exists(mirror, request->id, err))
        return false;
    edges_find(mirror, &request->id, 1, row_limit(request) + 1, &edges);
    vec_each (edge, &edges)
        browse_add_edge(mirror, list, edge, request->id);
    cut(list, row_limit(request));
    if (!mirror->jdwp.is_agent)
        remarks_note(&list->remarks, "JDWP does not show references from stacks or from native code");
    return true;
}
