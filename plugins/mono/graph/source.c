#include "mono/graph/source.h"

#include "mono/graph/roots.h"

#include <string.h>

#define ARRAY_HEADER_BYTES 32
#define PUBLISHED_MAX 8000 // more IDs would make the first of them expire

struct reading {
    struct walk walk;
    VEC(const struct shared_row *) classes; // by number; NULL if it has no row
    VEC(uint32_t) class_of;                 // for each node that is an object
};

static void reading_deinit(struct reading *reading)
{
    walk_deinit(&reading->walk);
    vec_deinit(&reading->classes);
    vec_deinit(&reading->class_of);
}

// Classes of one name are one type, but may have different fields.
static void name_types(struct reading *reading)
{
    struct graph *graph = &reading->walk.graph;
    scoped_vec VEC(uint32_t) types = {0};
    vec_push(&reading->classes, NULL);
    vec_push(&types, graph_add_type(graph, "?", 0));
    answer_each (row, &reading->walk.answer) {
        if (row->kind != ROW_CLASS)
            continue;
        vec_push(&reading->classes, row);
        vec_push(&types, graph_add_type(graph, answer_name(&reading->walk.answer, row),
                                        (row->flags & ROW_OF_COLLECTION ? NODE_INSIDE : 0) |
                                            (row->flags & ROW_DELEGATE ? NODE_WHOLE : 0)));
    }
    vec_each (node, &graph->nodes) {
        uint32_t number = node->type <= types.count ? node->type - 1U : 0;
        vec_push(&reading->class_of, number);
        node->type = types.items[number] & 0xffffff;
    }
}

static const struct shared_row *class_of(const struct reading *reading, uint32_t node)
{
    return node < reading->class_of.count ? reading->classes.items[reading->class_of.items[node]] : NULL;
}

// A class's rows end before the zeros that follow the last row.
static const struct shared_row *member_at(const struct shared_row *class, uint64_t offset)
{
    for (const struct shared_row *row = class + 1; row->kind == ROW_MEMBER; row++)
        if (row->id == offset)
            return row;
    return NULL;
}

static void label(struct graph *graph, uint32_t from, uint32_t to, struct label *label)
{
    const struct reading *reading = graph->state;
    const struct shared_row *class = class_of(reading, from);
    const struct reference *reference = class ? walk_reference(&reading->walk, from, to) : NULL;
    if (!reference)
        return;
    uint64_t offset = reference->offset_words * 8ULL - (class->bytes ? ARRAY_HEADER_BYTES : 0);
    const struct shared_row *member = member_at(class, class->bytes ? offset % class->bytes : offset);
    const char *name = member ? answer_name(&reading->walk.answer, member) : "";
    if (class->bytes)
        snprintf(label->field, sizeof label->field, "[%lu]%s%s", offset / class->bytes, *name ? "." : "",
                 name);
    else
        snprintf(label->field, sizeof label->field, "%s", name);
    bool authored = field_name_tidy(label->field);
    if (member && !class->bytes && !(member->flags & ROW_OF_COLLECTION))
        label->kind = authored && !(member->flags & ROW_OF_LIBRARY) ? LABEL_MEMBER : LABEL_LIBRARY;
}

// Gives a row for each of these addresses. An object that has gone has no ID.
static bool identify(struct reading *reading, const uint64_t *addresses, size_t count, bool may_collect,
                     struct answer *answer, struct error *err)
{
    struct walk *walk = &reading->walk;
    uint64_t pairs[2 * SHARED_OBJECTS_MAX];
    for (size_t i = 0; i < count; i++) {
        const struct shared_row *class = class_of(reading, graph_find(&walk->graph, addresses[i]));
        pairs[2 * i] = addresses[i];
        pairs[2 * i + 1] = class ? class->id : 0;
    }
    struct shared_request request = {.question = ASK_IDENTIFY, .limit = count, .may_collect = may_collect};
    return connection_put_pointers(walk->target, pairs, 2 * count, err) &&
           answer_ask(answer, walk->target, &request, NULL, walk->notes, err);
}

static char *glimpse(struct graph *graph, uint32_t node)
{
    struct reading *reading = graph->state;
    const struct shared_row *class = class_of(reading, node);
    if (!class || !(class->flags & ROW_HAS_LENGTH) || reading->walk.mode == WALK_SUMMED)
        return NULL;
    uint64_t address = graph_id(graph, node), length = walk_array_length(&reading->walk, node);
    if (length)
        return xasprintf("length %lu", length);
    SCOPED(answer_deinit) struct answer answer = {0};
    const char *value = identify(reading, &address, 1, false, &answer, ERROR_LOGGED)
                            ? shared_text_at(&answer.text, answer.rows->value)
                            : NULL;
    return value ? xstrdup(value) : NULL;
}

static void publish_ids(struct graph *graph, uint64_t *ids, size_t count)
{
    struct reading *reading = graph->state;
    size_t published = reading->walk.mode == WALK_SUMMED ? 0 : MIN(count, PUBLISHED_MAX), gone = 0;
    memset(ids + published, 0, (count - published) * sizeof *ids);
    for (size_t first = 0; first < published; first += SHARED_OBJECTS_MAX) {
        size_t batch = MIN(published - first, SHARED_OBJECTS_MAX);
        SCOPED(answer_deinit) struct answer answer = {0};
        bool answered = identify(reading, ids + first, batch, first == 0, &answer, ERROR_LOGGED);
        for (size_t i = 0; i < batch; i++) {
            ids[first + i] = answered && i < answer.head.rows ? answer.rows[i].id : 0;
            gone += !ids[first + i];
        }
        if (answer.head.collected)
            notes_add(reading->walk.notes,
                      "Mono collected after the walk, so a second one gave the IDs, to the "
                      "objects of the same types at the same addresses");
    }
    if (gone)
        notes_add(reading->walk.notes,
                  "%zu of these objects have no ID, as they moved or died after the walk", gone);
}

static uint32_t find(struct graph *graph, uint64_t id)
{
    (void)id;
    return graph_find(graph, ((const struct reading *)graph->state)->walk.sought);
}

static uint64_t count(struct graph *graph, uint32_t node)
{
    const struct walk *walk = &((const struct reading *)graph->state)->walk;
    return node < walk->counts.count ? walk->counts.items[node] : !graph_variable(graph, node);
}

static const struct graph_source source = {
    .label = label, .glimpse = glimpse, .publish_ids = publish_ids, .find = find, .count = count};

static bool read_heap(struct target *target, const struct graph_request *request, enum shared_walk mode,
                      bool *too_large, struct error *err)
{
    SCOPED(reading_deinit)
    struct reading reading = {.walk = {.target = target, .notes = request->notes, .mode = mode}};
    struct walk *walk = &reading.walk;
    graph_init(&walk->graph, &source, &reading, NULL);
    walk->graph.unreached = "it waits to be collected, or only Mono's native code holds it";
    bool received = walk_receive(walk, request->object, err);
    *too_large = walk->too_large;
    if (!received)
        return false;
    name_types(&reading);
    return roots_add(walk, err) && walk_link(walk, err) && graph_finish(&walk->graph, err) &&
           request->use(&walk->graph, request, err);
}

bool mono_read_graph(struct target *target, const struct graph_request *request, struct error *err)
{
    enum shared_walk mode = request->for_holders ? WALK_HOLDERS
                            : request->referrers ? WALK_REFERRERS
                                                 : WALK_PATHS;
    bool too_large = false;
    if (read_heap(target, request, mode, &too_large, err))
        return true;
    if (!too_large || mode == WALK_REFERRERS)
        return false;
    request->notes->estimated = true;
    notes_add(request->notes,
              "memory is too short for a graph of every object, so neighbours of one type count as "
              "one, and have no ID; from outside the cgroup, the answer would be exact");
    return read_heap(target, request, WALK_SUMMED, &too_large, err);
}
