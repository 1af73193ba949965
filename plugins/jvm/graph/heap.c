#include "jvm/graph/heap.h"

#include <string.h>

#define CLIMB_MAX 256 // parents, before the agent has to search its tags for an object
#define STEPS_A_REQUEST 65536

static const struct heap_class *super_of(const struct java_heap *heap, const struct heap_class *class)
{
    return class->super == NO_NODE ? NULL : &heap->classes[class->super];
}

bool heap_class_is(const struct java_heap *heap, const struct heap_class *class, const char *name)
{
    while (class && strcmp(class->name, name) != 0)
        class = super_of(heap, class);
    return class != NULL;
}

const struct heap_field *heap_field_at(const struct java_heap *heap, const struct heap_class *class,
                                       uint32_t index, const struct heap_class **owner)
{
    int64_t place = (int64_t)index - class->first_field;
    while (place < 0 && (class = super_of(heap, class)))
        place += (int64_t)(class->fields.count);
    *owner = class;
    return class && (size_t)place < class->fields.count ? &class->fields.items[place] : NULL;
}

uint32_t heap_field_index(const struct java_heap *heap, const struct heap_class *class, const char *name)
{
    uint32_t index = NO_FIELD;
    for (uint32_t first = class->first_field; class;) {
        for (uint32_t i = 0; i < class->fields.count; i++)
            if (!class->fields.items[i].is_static && strcmp(class->fields.items[i].name, name) == 0)
                index = first + i;
        class = super_of(heap, class);
        first -= class ? (uint32_t)(class->fields.count) : 0;
    }
    return index;
}

struct reference *heap_reference_at(const struct java_heap *heap, uint32_t node, uint32_t index)
{
    heap_each_reference (reference, heap, index == NO_FIELD ? NO_NODE : node)
        if (reference->kind == REFERENCE_FIELD && reference->index == index)
            return reference;
    return NULL;
}

struct reference *heap_reference(const struct java_heap *heap, uint32_t node, const char *field)
{
    return node == NO_NODE
               ? NULL
               : heap_reference_at(heap, node, heap_field_index(heap, heap_class_of(heap, node), field));
}

uint32_t heap_follow(const struct java_heap *heap, uint32_t node, const char *field)
{
    const struct reference *reference = heap_reference(heap, node, field);
    return reference ? reference->to : NO_NODE;
}

const struct reference *heap_reference_to(const struct java_heap *heap, uint32_t from, uint32_t to)
{
    const struct heap_node *target = &heap->nodes.items[to];
    if (from != NO_NODE && target->parent == from)
        return &heap->references.items[target->parent_reference];
    heap_each_reference (reference, heap, from)
        if (reference->to == to)
            return reference;
    return NULL;
}

struct step {
    uint32_t node;
    bool wanted, by_tag;
};

struct route {
    struct java_heap *heap;
    VEC(struct step) steps; // each after its parent's
    struct map places;      // by node: in `steps`, plus 1
};

static bool is_settled(const struct route *route, uint32_t node)
{
    return heap_known_id(route->heap, node) || map_get(&route->places, node);
}

static void add_steps(struct route *route, uint32_t wanted)
{
    uint32_t climbed[CLIMB_MAX], node = wanted;
    size_t count = 0;
    for (; node != NO_NODE && !is_settled(route, node) && count < CLIMB_MAX; count++)
        node = route->heap->nodes.items[climbed[count] = node].parent;
    bool too_far = count == CLIMB_MAX;
    for (count = too_far ? 1 : count; count--;) {
        vec_push(&route->steps, (struct step){.node = climbed[count], .by_tag = too_far});
        map_put(&route->places, climbed[count], (void *)route->steps.count);
    }
    size_t place = (uintptr_t)map_get(&route->places, wanted);
    if (place)
        route->steps.items[place - 1].wanted = true;
}

// As the agent's answer to JDWP_FIELDS has it; 0 if the field is not known.
static uint64_t field_id(const struct java_heap *heap, uint32_t from, const struct reference *reference)
{
    const struct heap_class *owner =
        from < heap->class_count ? &heap->classes[from] : heap_class_of(heap, from);
    const struct heap_field *field = heap_field_at(heap, owner, reference->index, &owner);
    return field ? heap_known_id(heap, (uint32_t)(owner - heap->classes)) << 32 |
                       (uint64_t)(field - owner->fields.items)
                 : 0;
}

static void put_step(const struct route *route, const struct step *step, struct packet *request)
{
    const struct java_heap *heap = route->heap;
    const struct heap_node *node = &heap->nodes.items[step->node];
    const struct reference *reference = &heap->references.items[node->parent_reference];
    enum step_kind kind = step->by_tag || node->parent == NO_NODE ? STEP_BY_TAG
                          : reference->kind == REFERENCE_ELEMENT  ? STEP_BY_INDEX
                                                                  : STEP_BY_FIELD;
    packet_put(request, step->node + 1, 4);
    packet_put(request, step->wanted, 1);
    packet_put(request, kind, 1);
    packet_put(request, heap_known_id(heap, node->parent), 8);
    packet_put(request, (uintptr_t)map_get(&route->places, node->parent) - 1, 4);
    packet_put(request,
               kind == STEP_BY_FIELD   ? field_id(heap, node->parent, reference)
               : kind == STEP_BY_INDEX ? reference->index
                                       : 0,
               8);
}

static void ask_agent(struct route *route)
{
    scoped_packet struct packet request = {0};
    packet_put(&request, route->steps.count, 4);
    vec_each (step, &route->steps)
        put_step(route, step, &request);
    struct packet *reply = jdwp_call(&route->heap->mirror->jdwp, AGENT_GRAPH_IDS, &request);
    vec_each (step, &route->steps) {
        uint64_t id = packet_get(reply, 8);
        if (id)
            map_put(&route->heap->ids, step->node, (void *)id);
    }
    route->steps.count = 0;
    map_deinit(&route->places);
}

void heap_find_ids(struct java_heap *heap, const uint32_t *nodes, size_t count)
{
    struct route route = {.heap = heap};
    for (size_t i = 0; i < count; i++) {
        if (nodes[i] < heap->nodes.count)
            add_steps(&route, nodes[i]);
        if (route.steps.count >= STEPS_A_REQUEST || (route.steps.count && i + 1 == count))
            ask_agent(&route);
    }
    vec_deinit(&route.steps);
}

uint64_t heap_id(struct java_heap *heap, uint32_t node)
{
    heap_find_ids(heap, &node, 1);
    return heap_known_id(heap, node);
}
