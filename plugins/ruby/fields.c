// `object`: the members of one object.
#include "graph/graph.h"
#include "ruby/objects/class_names.h"
#include "ruby/objects/glimpse.h"
#include "ruby/objects/members.h"
#include "ruby/objects/open.h"

struct listing {
    struct ruby_reader reader;
    struct ruby_object object;
    const struct object_request *request;
    struct object_list *list;
};

static void add_value(struct listing *listing, const char *field, uint64_t value)
{
    struct ruby_reader *reader = &listing->reader;
    struct ruby_object object;
    struct object_row row = {.field = field, .size_bytes = UNKNOWN};
    scoped_free char *text = NULL, *type = NULL;
    if (ruby_object_read(reader, value, &object)) {
        row.id = value;
        row.size_bytes = (int64_t)(object.slot_bytes + ruby_buffers_of(reader, &object).bytes);
        row.type = type = ruby_class_name(reader, ruby_class_of_contents(reader, &object));
        text = ruby_glimpse(reader, &object);
    } else {
        row.type = ruby_immediate(reader, value, &text) ?: INTERNAL_TYPE;
    }
    row.value = text;
    object_list_add(listing->list, row);
}

static bool is_listed(struct listing *listing)
{
    return listing->list->total++ < listing->request->limit;
}

static bool add_member(void *context, struct member member)
{
    struct listing *listing = context;
    if (member.value != listing->reader.layout->undefined && is_listed(listing)) {
        scoped_free char *name = ruby_member_name(&listing->reader, &listing->object, member);
        add_value(listing, name, member.value);
    }
    return true;
}

// Those that no member has given already.
static bool add_references(struct graph *graph, const struct graph_request *request,
                           __attribute__((unused)) struct error *err)
{
    struct listing *listing = request->context;
    SCOPED(map_deinit) struct map listed = {0};
    vec_each (row, &listing->list->rows)
        map_put(&listed, row->id, listing);
    uint32_t node = graph->source->find(graph, listing->object.address);
    if (node == NO_NODE)
        return true;
    graph_each_edge (edge, graph, node) {
        uint64_t id = graph_id(graph, edge_target(*edge));
        if (graph_variable(graph, edge_target(*edge)) || map_get(&listed, id))
            continue;
        map_put(&listed, id, listing);
        if (is_listed(listing))
            add_value(listing, NULL, id);
    }
    return true;
}

static void listing_deinit(struct listing *listing)
{
    ruby_reader_close(&listing->reader);
}

bool ruby_fields(struct target *target, const struct object_request *request, struct object_list *list,
                 struct error *err)
{
    SCOPED(listing_deinit) struct listing listing = {.request = request, .list = list};
    struct ruby_reader *reader = &listing.reader;
    struct ruby_object *object = &listing.object;
    if (!ruby_reader_open_all(reader, &target->modules, err))
        return false;
    if (!ruby_object_read(reader, request->id, object))
        return error_set(err, "%#lx is no living object", request->id) ||
               error_remedy(err, "`instances TYPE` lists some that are");
    scoped_free char *type = ruby_class_name(reader, ruby_class_of_contents(reader, object));
    list->type = notes_keep(&list->notes, type);
    if (object->type == T_STRING && is_listed(&listing))
        add_value(&listing, "(itself)", object->address);
    if (object->type == T_ARRAY && object->words[0] & reader->layout->shared_flag)
        cursor_each (item, ruby_array_items(reader, object))
            add_member(&listing, (struct member){MEMBER_ITEM, item.key, item.value});
    ruby_members_each(reader, object, add_member, &listing);
    if (ruby_is_plain(object) || ruby_is_namespace(object))
        return true;
    // What the C structures of any other object hold is known only from the graph.
    return ruby_read_graph(
        target,
        &(struct graph_request){
            .object = request->id, .notes = &list->notes, .use = add_references, .context = &listing},
        err);
}
