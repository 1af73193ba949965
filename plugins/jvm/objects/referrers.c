// `referrers`: who points at an object, and through which field or element.
#include "jvm/objects/browse.h"

#include "jvm/objects/jruby.h"

#define SEARCHED_ELEMENTS_MAX 16384 // over JDWP, which makes a handle for each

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
    edges_find(mirror, &request->id, 1, browse_limit(request) + 1, &edges);
    vec_each (edge, &edges)
        browse_add_edge(mirror, list, edge, request->id);
    browse_cut(list, browse_limit(request));
    if (!mirror->jdwp.is_agent)
        notes_add(&list->notes, "JDWP does not show references from stacks or from native code");
    return true;
}
