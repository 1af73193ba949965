#include "jvm/graph/source.h"

#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "jvm/graph/ruby.h"
#include "jvm/graph/variables.h"
#include "jvm/objects/browse.h"
#include "jvm/wire/names.h"
#include "proc/own_memory.h"

#include <string.h>

#define OWN_BYTES_A_LOG_BYTE 6
#define LOG_BYTES_MAX (64 * GIB)

struct source_state {
    struct java_heap heap;
    struct map details;
    uint32_t first_bulk; // node
    uint32_t sought;     // the node of the request's object
    bool for_referrers;
    enum walk_outcome outcome;
};

static void state_deinit(struct source_state *state)
{
    java_heap_deinit(&state->heap);
    map_deinit(&state->details);
}

static struct java_heap *heap_of(const struct graph *graph)
{
    return &((struct source_state *)graph->state)->heap;
}

static void label_field(const struct heap_class *owner, const struct heap_field *field, struct label *label)
{
    bool synthetic = text_starts(field->name, "arg$") || text_starts(field->name, "this$");
    label->kind = name_is_container(owner->name)              ? LABEL_ELEMENT
                  : synthetic || name_is_library(owner->name) ? LABEL_LIBRARY
                                                              : LABEL_MEMBER;
    snprintf(label->field, sizeof label->field, "%s%s", field->is_static ? "static " : "", field->name);
}

static void label_class_field(const struct java_heap *heap, uint32_t from, uint32_t to, struct label *label)
{
    const struct heap_class *class = &heap->classes[heap->class_class];
    vec_each (reference, &heap->class_references)
        if (reference->from == from && reference->to == to && reference->field < class->fields.count)
            return label_field(class, &class->fields.items[reference->field], label);
}

static void label_edge(struct graph *graph, uint32_t from, uint32_t to, struct label *label)
{
    struct source_state *state = graph->state;
    struct java_heap *heap = &state->heap;
    const char *detail = map_get(&state->details, pair_key(from, to));
    if (detail)
        snprintf(label->field, sizeof label->field, "%s", detail);
    if (from >= heap->nodes.count || to >= heap->nodes.count || ruby_label(heap, from, to, label))
        return;
    const struct reference *reference = heap_reference_to(heap, from, to);
    const struct heap_class *owner =
        from < heap->class_count ? &heap->classes[from] : heap_class_of(heap, from);
    if (reference && reference->kind == REFERENCE_ELEMENT) {
        snprintf(label->field, sizeof label->field, "[%u]", (unsigned)reference->index);
    } else if (reference && reference->kind != REFERENCE_OTHER) {
        const struct heap_field *field = heap_field_at(heap, owner, reference->index, &owner);
        if (field)
            label_field(owner, field, label);
    } else if (from < heap->class_count) {
        label_class_field(heap, from, to, label);
    }
}

static void name_node(struct graph *graph, uint32_t node, struct variable *name)
{
    if (!(graph_type_of(graph, node).flags & NODE_WHOLE))
        return;
    scoped_free char *text = xasprintf("class loader %s", graph_type_of(graph, node).name);
    *name = (struct variable){.name = graph_keep(graph, text), .library = true, .described = true};
}

static uint64_t count_objects(struct graph *graph, uint32_t node)
{
    const struct source_state *state = graph->state;
    uint32_t bulk = node - state->first_bulk;
    return bulk < state->heap.bulks.count ? state->heap.bulks.items[bulk].count : 1;
}

static char *glimpse_node(struct graph *graph, uint32_t node)
{
    if (node >= heap_of(graph)->nodes.count)
        return xasprintf("a sum of %s", format_count((int64_t)count_objects(graph, node)).text);
    return browse_glimpse(heap_of(graph)->mirror, heap_id(heap_of(graph), node));
}

static void publish_ids(struct graph *graph, uint64_t *ids, size_t count)
{
    scoped_free uint32_t *nodes = xcalloc(count, sizeof *nodes);
    for (size_t i = 0; i < count; i++)
        nodes[i] = (uint32_t)ids[i] - 1;
    heap_find_ids(heap_of(graph), nodes, count);
    for (size_t i = 0; i < count; i++)
        ids[i] = heap_known_id(heap_of(graph), nodes[i]);
}

static uint32_t find_sought(struct graph *graph, uint64_t id)
{
    (void)id;
    return ((struct source_state *)graph->state)->sought;
}

static const struct graph_source source = {
    .label = label_edge,
    .name = name_node,
    .glimpse = glimpse_node,
    .publish_ids = publish_ids,
    .find = find_sought,
    .count = count_objects,
};

static void add_types(struct java_heap *heap)
{
    for (uint32_t i = 0; i <= heap->class_count; i++) {
        struct heap_class *class = &heap->classes[i];
        unsigned flags = heap_class_is(heap, class, "java.lang.ClassLoader") ? NODE_WHOLE
                         : name_is_inside(class->name)                       ? NODE_INSIDE
                                                                             : 0;
        class->type = graph_add_type(heap->graph, class->name, flags);
    }
    for (uint32_t node = 0; node < heap->nodes.count; node++)
        graph_node(heap->graph, node)->type = heap_class_of(heap, node)->type & 0xffffff;
}

// `referrers` shows every reference, also one that keeps nothing alive.
static void add_edge(const struct source_state *state, uint32_t from, uint32_t to, bool holds, uint32_t flags)
{
    if ((holds && !state->heap.nodes.items[to].pinned) || (state->for_referrers && to == state->sought))
        graph_add_edge(state->heap.graph, from, to, flags);
}

// JVMTI's indexes in a subclass of java.lang.ref.Reference; else NO_FIELD.
struct weak_fields {
    uint32_t referent, discovered; // the collector links the references that it has found
    bool keeps;                    // as a last resort: while there is room, or until the finalizer has run
};

static struct weak_fields weak_fields_of(const struct java_heap *heap, const struct heap_class *class)
{
    if (!heap_class_is(heap, class, "java.lang.ref.Reference"))
        return (struct weak_fields){NO_FIELD, NO_FIELD, false};
    return (struct weak_fields){heap_field_index(heap, class, "referent"),
                                heap_field_index(heap, class, "discovered"),
                                heap_class_is(heap, class, "java.lang.ref.SoftReference") ||
                                    heap_class_is(heap, class, "java.lang.ref.FinalReference")};
}

static void add_references(const struct source_state *state)
{
    const struct java_heap *heap = &state->heap;
    scoped_free struct weak_fields *weak = xcalloc(heap->class_count + 1, sizeof *weak);
    for (uint32_t i = 0; i <= heap->class_count; i++)
        weak[i] = weak_fields_of(heap, &heap->classes[i]);
    for (uint32_t node = 0; node < heap->nodes.count; node++) {
        uint32_t class = heap->nodes.items[node].class;
        if (class < heap->class_count)
            add_edge(state, node, class, true, 0);
        heap_each_reference (reference, heap, node) {
            bool is_field = reference->kind == REFERENCE_FIELD;
            bool is_referent = is_field && reference->index == weak[class].referent;
            if (!reference->replaced && !(is_field && reference->index == weak[class].discovered))
                add_edge(state, node, reference->to, !is_referent || weak[class].keeps,
                         is_referent ? EDGE_WEAK : 0);
        }
    }
    vec_each (reference, &heap->class_references)
        add_edge(state, reference->from, reference->to, true, 0);
}

static void add_bulks(struct source_state *state)
{
    struct java_heap *heap = &state->heap;
    state->first_bulk = graph_count(heap->graph);
    vec_each (bulk, &heap->bulks) {
        uint32_t node = graph_add_object(heap->graph, 0, bulk->bytes, heap->classes[bulk->class].type);
        graph_add_edge(heap->graph, bulk->owner, node, 0);
        if (bulk->class < heap->class_count)
            add_edge(state, node, bulk->class, true, 0);
    }
}

// After a walk that was cut short, an object that no root reaches need not be garbage.
static void add_unexplained(const struct java_heap *heap)
{
    struct variable variable = {
        .name = "(holders that the walk did not get to)", .library = true, .described = true};
    uint32_t root = graph_add_root(heap->graph, variable, RANK_UNSEEN);
    for (uint32_t node = 0; node < heap->nodes.count; node++)
        if (heap->nodes.items[node].parent == NO_NODE)
            graph_add_edge(heap->graph, root, node, 0);
}

// Each row will need its id, and one request for all is much quicker.
static void find_referrer_ids(struct source_state *state, size_t limit)
{
    scoped_vec VEC(uint32_t) nodes = {0};
    for (uint32_t node = 0; node < state->heap.nodes.count && nodes.count < limit; node++)
        if (graph_has_edge(state->heap.graph, node, state->sought))
            vec_push(&nodes, node);
    heap_find_ids(&state->heap, nodes.items, nodes.count);
}

static bool fetch_log(struct jdwp *agent, uint64_t size, struct packet *log, struct error *err)
{
    if (!own_memory_check(size * OWN_BYTES_A_LOG_BYTE, "the graph of this heap", err))
        return false;
    while (log->size < size && !log->bad) {
        struct packet *reply = jdwp_ask(agent, AGENT_GRAPH_READ, log->size);
        if ((reply->bad |= reply->position == reply->size))
            break;
        packet_put_bytes(log, reply->bytes + reply->position, reply->size - reply->position);
    }
    return jdwp_end(agent, err);
}

static void note_outcome(struct notes *notes, enum walk_outcome outcome, bool short_of_memory)
{
    const char *remedy =
        short_of_memory ? "a higher --memory-limit, if the JVM has the room," : "a higher --max-pause";
    notes->estimated |= outcome != OUTCOME_EXACT;
    notes->incomplete |= outcome == OUTCOME_CUT;
    if (outcome == OUTCOME_COARSE)
        notes_add(notes,
                  "not every object could be told apart, so those far from a root count for the first holder "
                  "that led to them; %s would make this exact",
                  remedy);
    else if (outcome == OUTCOME_CUT)
        notes_add(notes,
                  "the walk had to end before it had seen the whole heap, so holders are missing or too "
                  "small; %s would let it finish",
                  remedy);
}

static struct packet *request_walk(struct jdwp *agent, const struct graph_budget *budget, uint64_t object)
{
    scoped_packet struct packet request = {0};
    packet_put(&request, object, 8);
    packet_put(&request, budget->exact_tags, 4);
    packet_put(&request, budget->exact_ms, 4);
    packet_put(&request, budget->spare_tags, 4);
    packet_put(&request, budget->limit_ms, 4);
    packet_put(&request, budget->log_bytes, 8);
    return jdwp_call(agent, AGENT_GRAPH_WALK, &request);
}

static bool walk(struct source_state *state, const struct graph_budget *budget,
                 const struct graph_request *request, struct error *err)
{
    struct jdwp *agent = &state->heap.mirror->jdwp;
    struct packet *reply = request_walk(agent, budget, request->object);
    enum walk_outcome outcome = state->outcome = packet_get(reply, 1);
    bool short_of_memory = packet_get(reply, 1);
    double stop_ms = (double)packet_get(reply, 8) / 1e6;
    state->sought = (uint32_t)packet_get(reply, 4) - 1;
    uint64_t size = packet_get(reply, 8) % LOG_BYTES_MAX;
    if (!jdwp_end(agent, err))
        return false;
    if (outcome != OUTCOME_EXACT && !budget->spare_tags)
        return error_of_kind(err, ERROR_PAUSE, "the walk had to end before it had seen the whole heap");
    scoped_packet struct packet log = {0};
    if (!fetch_log(agent, size, &log, err))
        return false;
    if (!java_heap_parse(&state->heap, &log, outcome) ||
        (state->sought != NO_NODE && state->sought >= state->heap.nodes.count))
        return progress_cancelled() ? error_cancelled(err)
                                    : error_set(err, "%s sent a malformed graph", agent->peer);
    if (request->for_holders)
        notes_add(request->notes, "the JVM stopped for %s; its garbage is in no row",
                  format_duration(stop_ms).text);
    note_outcome(request->notes, outcome, short_of_memory);
    return true;
}

static bool build(struct source_state *state, const struct graph_request *request, struct error *err)
{
    struct java_heap *heap = &state->heap;
    add_types(heap);
    ruby_add(heap);
    java_variables_add(heap, &state->details);
    add_references(state);
    add_bulks(state);
    if (state->outcome == OUTCOME_CUT)
        add_unexplained(heap);
    if (!graph_finish(heap->graph, err))
        return false;
    find_referrer_ids(state, request->referrers);
    return jdwp_end(&heap->mirror->jdwp, err);
}

bool jvm_graph_read(struct mirror *agent, const struct graph_budget *budget,
                    const struct graph_request *request, struct error *err)
{
    scoped_graph struct graph graph = {0};
    SCOPED(state_deinit) struct source_state state = {.heap = {.graph = &graph, .mirror = agent}};
    state.for_referrers = request->referrers;
    graph_init(&graph, &source, &state, NULL);
    graph.unreached = "it is held only weakly, or waits to be collected";
    bool ok = walk(&state, budget, request, err) && build(&state, request, err) &&
              request->use(&graph, request, err);
    ok = jdwp_end(&agent->jdwp, ok ? err : ERROR_LOGGED) && ok;
    jdwp_tell(&agent->jdwp, AGENT_GRAPH_END);
    // The next answer comes once the VM has its memory back.
    jdwp_ask(&agent->jdwp, AGENT_SIZE, 0);
    jdwp_end(&agent->jdwp, ERROR_LOGGED);
    return ok;
}
