// Reading the agent's log, which is as untrusted as anything from a target.
#include "jvm/graph/heap.h"

#include "base/progress.h"
#include "graph/large_table.h"
#include "jvm/wire/frames.h"
#include "jvm/wire/names.h"
#include "jvm/wire/unicode.h"

#include <string.h>

#define RECORDS_A_STEP 65536
#define CLASS_BYTES_MIN 10 // of its record
#define ANCESTRY_MAX 256
#define BULK_COUNT_MAX (1ULL << 40)

struct parser {
    struct java_heap *heap;
    struct packet *log;
    uint32_t visited;
};

// From the log's numbering, where 0 is none.
static uint32_t to_node(struct parser *parser, uint64_t number)
{
    parser->log->bad |= number > parser->heap->nodes.count;
    return parser->log->bad ? NO_NODE : (uint32_t)number - 1;
}

static uint32_t get_node(struct parser *parser)
{
    return to_node(parser, packet_get_varint(parser->log));
}

static uint32_t to_class(const struct java_heap *heap, uint64_t number)
{
    return number && number <= heap->class_count ? (uint32_t)number - 1 : heap->class_count;
}

static const char *get_text(struct parser *parser)
{
    scoped_free char *text = unicode_from_modified(packet_get_text(parser->log));
    return graph_keep(parser->heap->graph, text ?: "");
}

// NULL for an empty signature.
static const char *get_type(struct parser *parser)
{
    scoped_free char *signature = packet_get_text(parser->log);
    scoped_free char *name = signature && *signature ? name_from_signature(signature) : NULL;
    return graph_keep(parser->heap->graph, name);
}

static void get_id(struct parser *parser, uint32_t node)
{
    uint64_t id = packet_get_varint(parser->log);
    if (id)
        map_put(&parser->heap->ids, node, (void *)id);
}

// The type is set later, and until then must only differ from a variable's.
static void add_node(struct parser *parser, uint32_t class, uint64_t bytes)
{
    struct java_heap *heap = parser->heap;
    parser->log->bad |=
        graph_add_object(heap->graph, heap->nodes.count + 1, bytes, VARIABLE_TYPE + 1) == NO_NODE;
    vec_push(&heap->nodes, (struct heap_node){.class = class & GRAPH_NODES_MAX, .parent = NO_NODE});
}

static void read_class(struct parser *parser, uint64_t number)
{
    struct java_heap *heap = parser->heap;
    uint32_t node = to_class(heap, number);
    if ((parser->log->bad |= node == heap->class_count || heap->classes[node].name))
        return;
    struct heap_class *class = &heap->classes[node];
    get_id(parser, node);
    graph_node(heap->graph, node)->size = (uint32_t)packet_get_varint(parser->log);
    class->name = get_type(parser) ?: "";
    class->super = get_node(parser);
    class->loader = get_node(parser);
    class->first_field = (uint32_t)packet_get_varint(parser->log);
    parser->log->bad |= class->super != NO_NODE && class->super >= heap->class_count;
    for (uint64_t count = packet_get_varint(parser->log); count && !parser->log->bad; count--) {
        struct heap_field *field = vec_push(&class->fields, (struct heap_field){.name = get_text(parser)});
        field->type = get_type(parser);
        field->is_static = packet_get_varint(parser->log);
        field->value = field->type ? get_node(parser) : NO_NODE;
    }
    if (strcmp(class->name, "java.lang.Class") == 0)
        heap->class_class = node;
}

static void read_visit(struct parser *parser, uint64_t number)
{
    struct java_heap *heap = parser->heap;
    uint32_t node = parser->visited = to_node(parser, number);
    if ((parser->log->bad |= node == NO_NODE || heap->nodes.items[node].visited))
        return;
    heap->nodes.items[node].visited = true;
    heap->nodes.items[node].first_reference = (uint32_t)heap->references.count;
}

// A parent always has a lower number than its child, so following parents cannot go round in a circle.
static void add_reference(struct parser *parser, enum reference_kind kind, uint64_t index, uint32_t to)
{
    struct java_heap *heap = parser->heap;
    uint32_t from = parser->visited;
    if ((parser->log->bad |= from == NO_NODE || to == NO_NODE || heap->references.count == UINT32_MAX))
        return;
    kind = index > REFERENCE_INDEX_MAX ? REFERENCE_OTHER : kind;
    struct heap_node *target = &heap->nodes.items[to];
    if (from < to && kind != REFERENCE_OTHER && (target->parent == NO_NODE || kind == REFERENCE_STATIC)) {
        target->parent = from;
        target->parent_reference = (uint32_t)heap->references.count;
    }
    vec_push(&heap->references,
             (struct reference){.to = to, .index = index & REFERENCE_INDEX_MAX, .kind = kind & 3});
    heap->nodes.items[from].reference_count++;
}

static void read_reference(struct parser *parser, enum reference_kind kind, uint64_t index)
{
    uint64_t behind = packet_get_varint(parser->log);
    add_reference(parser, kind, index, to_node(parser, parser->heap->nodes.count - behind));
}

// For a class that the walk did not get to.
static void add_earlier_statics(struct parser *parser, uint32_t node)
{
    const struct heap_class *class = &parser->heap->classes[node];
    read_visit(parser, node + 1);
    for (size_t i = 0; i < class->fields.count; i++)
        if (class->fields.items[i].value != NO_NODE)
            add_reference(parser, REFERENCE_STATIC, class->first_field + i, class->fields.items[i].value);
}

static void read_class_field(struct parser *parser, uint64_t field)
{
    struct class_reference reference = {.field = (uint32_t)field, .from = get_node(parser)};
    reference.to = get_node(parser);
    parser->log->bad |= reference.from == NO_NODE || reference.to == NO_NODE;
    vec_push(&parser->heap->class_references, reference);
}

static void read_bulk(struct parser *parser, uint64_t class)
{
    struct heap_bulk bulk = {.owner = parser->visited, .class = to_class(parser->heap, class)};
    bulk.count = packet_get_varint(parser->log) % BULK_COUNT_MAX;
    bulk.bytes = packet_get_varint(parser->log);
    vec_push(&parser->heap->bulks, bulk);
}

static void read_root(struct parser *parser, uint64_t kind)
{
    struct heap_root root = {.kind = kind & INT32_MAX, .node = get_node(parser)};
    root.thread = get_node(parser);
    root.frame = (uint32_t)packet_get_varint(parser->log) - 1;
    parser->log->bad |= root.node == NO_NODE;
    vec_push(&parser->heap->roots, root);
}

static void read_thread(struct parser *parser, uint64_t number)
{
    uint32_t node = to_node(parser, number);
    parser->log->bad |= node == NO_NODE;
    get_id(parser, node);
    map_put(&parser->heap->thread_names, node, (void *)get_text(parser));
}

static void read_record(struct parser *parser)
{
    struct java_heap *heap = parser->heap;
    uint64_t head = packet_get_varint(parser->log), argument = head >> RECORD_KIND_BITS;
    switch (head & ((1 << RECORD_KIND_BITS) - 1)) {
    case RECORD_CLASS:
        return read_class(parser, argument);
    case RECORD_OBJECT:
        return add_node(parser, to_class(heap, argument), packet_get_varint(parser->log));
    case RECORD_THREAD:
        return read_thread(parser, argument);
    case RECORD_VISIT:
        return read_visit(parser, argument);
    case RECORD_FIELD:
        return read_reference(parser, REFERENCE_FIELD, argument);
    case RECORD_STATIC:
        return read_reference(parser, REFERENCE_STATIC, argument);
    case RECORD_ELEMENT:
        return read_reference(parser, REFERENCE_ELEMENT, argument);
    case RECORD_OTHER:
        return read_reference(parser, REFERENCE_OTHER, 0);
    case RECORD_CLASS_FIELD:
        return read_class_field(parser, argument);
    case RECORD_BULK:
        return read_bulk(parser, argument);
    case RECORD_ROOT:
        return read_root(parser, argument);
    case RECORD_FRAME:
        vec_push(&heap->frames, frame_get(parser->log, &heap->frame_text));
        return;
    default:
        parser->log->bad = true;
    }
}

static bool classes_are_sound(const struct java_heap *heap)
{
    for (uint32_t node = 0; node < heap->class_count; node++) {
        unsigned depth = 0;
        for (uint32_t at = node; at != NO_NODE; at = heap->classes[at].super)
            if (!heap->classes[at].name || ++depth > ANCESTRY_MAX)
                return false;
    }
    return true;
}

bool java_heap_parse(struct java_heap *heap, struct packet *log, enum walk_outcome outcome)
{
    struct parser parser = {.heap = heap, .log = log, .visited = NO_NODE};
    uint64_t count = packet_get_varint(log);
    if (count > log->size / CLASS_BYTES_MIN)
        return false;
    large_table_reserve(&heap->nodes);
    large_table_reserve(&heap->references);
    heap->class_class = heap->class_count = (uint32_t)count;
    heap->classes = xcalloc(count + 1, sizeof *heap->classes);
    heap->classes[count] = (struct heap_class){.name = "(a new class)", .super = NO_NODE, .loader = NO_NODE};
    while (count--)
        add_node(&parser, 0, 0);
    for (size_t records = 0; !log->bad && log->position < log->size; records++) {
        if (records % RECORDS_A_STEP == 0 &&
            !progress_step("reading the JVM's heap", log->position, log->size))
            return false;
        read_record(&parser);
    }
    for (uint32_t node = 0; !log->bad && node < heap->nodes.count; node++) {
        if (node < heap->class_count)
            heap->nodes.items[node].class = heap->class_class & GRAPH_NODES_MAX;
        else if (outcome == OUTCOME_COARSE && !heap->nodes.items[node].visited)
            graph_node(heap->graph, node)->size = 0; // it was counted in bulk before it got its tag
    }
    for (uint32_t node = 0; outcome == OUTCOME_CUT && !log->bad && node < heap->class_count; node++)
        if (!heap->nodes.items[node].visited)
            add_earlier_statics(&parser, node);
    return !log->bad && classes_are_sound(heap);
}

void java_heap_deinit(struct java_heap *heap)
{
    for (uint32_t node = 0; node < heap->class_count; node++)
        vec_deinit(&heap->classes[node].fields);
    free(heap->classes);
    vec_deinit(&heap->nodes);
    vec_deinit(&heap->references);
    vec_deinit(&heap->class_references);
    vec_deinit(&heap->roots);
    vec_deinit(&heap->bulks);
    vec_deinit(&heap->frames);
    notes_deinit(&heap->frame_text);
    map_deinit(&heap->thread_names);
    map_deinit(&heap->variable_names);
    map_deinit(&heap->ids);
}
