// Mono waits while we take its records, so they are only stored; the rest of the work comes afterwards.
#include "mono/graph/walk.h"

#include "base/clock.h"
#include "base/pause.h"
#include "base/progress.h"
#include "base/units.h"
#include "graph/large_table.h"
#include "graph/paths.h"
#include "proc/own_memory.h"

#define OBJECT_BYTES \
    (sizeof(struct graph_node) + sizeof(struct link_pair) + 16 + PATHS_NODE_BYTES) // 16: the index
#define REFERENCE_BYTES (sizeof(struct reference) + sizeof(uint32_t))
#define ROOT_BYTES (2 * sizeof(struct walk_root))
#define BLOCK_SHIFT 14 // SGen's blocks, each of which is filled in one go with objects of one size
#define CLASS_BITS 18
#define SOUGHT_ID 1 // which no block gives
#define RECENT_PAIRS 4096
#define REFERENCES_A_STEP (1U << 16)
#define ANSWER_FIELD(name) (offsetof(struct shared_header, answer) + offsetof(struct shared_answer, name))

_Static_assert(SHARED_ROWS < 1U << CLASS_BITS, "a class's number fits");

struct receiver {
    struct walk *walk;
    uint32_t node; // whose references are arriving; NO_NODE for a root's
    uint8_t chunks_read;
    bool ended;
    struct map summed_ids;         // for the address of each object that a root holds
    uint64_t recent[RECENT_PAIRS]; // hashes of references between summed nodes
    struct shared_record chunk[SHARED_CHUNK_RECORDS];
};

// Objects of one class in one block mostly have one holder, so they can be one node.
static uint64_t summed_id(const struct walk *walk, const struct shared_record *record)
{
    if (record->address == walk->sought)
        return SOUGHT_ID;
    return record->address >> BLOCK_SHIFT << CLASS_BITS | (record->class & ((1U << CLASS_BITS) - 1));
}

static uint32_t add_object(struct walk *walk, uint64_t id, const struct shared_record *record)
{
    return graph_add_object(&walk->graph, id, record->words * 8ULL, MIN(record->class, SHARED_ROWS) + 1U);
}

static uint32_t sum_object(struct receiver *receiver, const struct shared_record *record)
{
    struct walk *walk = receiver->walk;
    uint64_t id = summed_id(walk, record);
    if (id && map_get(&receiver->summed_ids, record->address))
        map_put(&receiver->summed_ids, record->address, (void *)id);
    uint32_t node = graph_find(&walk->graph, id);
    if (node == NO_NODE) {
        vec_push(&walk->counts, 1);
        return add_object(walk, id, record);
    }
    graph_node(&walk->graph, node)->size += record->words * 8ULL;
    walk->counts.items[node]++;
    return node;
}

static void add_reference(struct receiver *receiver, const struct shared_record *record)
{
    struct walk *walk = receiver->walk;
    if (receiver->node == NO_NODE) {
        if (walk->roots.count)
            walk->roots.items[walk->roots.count - 1].object = record->address;
        if (walk->mode == WALK_SUMMED)
            map_put(&receiver->summed_ids, record->address, (void *)UINTPTR_MAX);
        return;
    }
    struct reference reference = {record->address, receiver->node, record->words};
    if (walk->mode == WALK_SUMMED) {
        reference.to = summed_id(walk, record);
        uint64_t hash = map_hash(reference.from, &reference.to, sizeof reference.to);
        if (receiver->recent[hash % RECENT_PAIRS] == hash)
            return;
        receiver->recent[hash % RECENT_PAIRS] = hash;
    }
    vec_push(&walk->references, reference);
}

static void take_record(struct receiver *receiver, const struct shared_record *record)
{
    struct walk *walk = receiver->walk;
    switch (record->kind) {
    case RECORD_OBJECT:
        receiver->node = walk->mode == WALK_SUMMED ? sum_object(receiver, record)
                                                   : add_object(walk, record->address, record);
        break;
    case RECORD_REFERENCE:
        add_reference(receiver, record);
        break;
    case RECORD_LENGTH:
        if (walk->mode != WALK_SUMMED)
            vec_push(&walk->lengths, (struct array_length){receiver->node, (uint32_t)record->address});
        break;
    case RECORD_NEW_ROOTS:
        walk->roots.count = 0;
        break;
    case RECORD_ROOT:
    case RECORD_HANDLE:
    case RECORD_FINALIZER:
        receiver->node = NO_NODE;
        vec_push(&walk->roots, (struct walk_root){.slot = record->address, .kind = record->kind});
        break;
    case RECORD_SOUGHT:
        walk->sought = record->address;
        break;
    default:
        receiver->ended = true;
    }
}

// Whether there will be room for the paths through what has come so far. What we have taken is out of the
// headroom already, and counts towards the same half of it.
static bool fits(const struct walk *walk)
{
    uint64_t bytes = walk->graph.nodes.count * OBJECT_BYTES + walk->references.count * REFERENCE_BYTES +
                     walk->roots.count * ROOT_BYTES,
             taken = own_memory_work_bytes();
    return own_memory_allows(MAX(bytes + taken / 4, taken) - taken / 2);
}

static bool read_chunks(struct connection *connection, void *context)
{
    struct receiver *receiver = context;
    struct walk *walk = receiver->walk;
    uint8_t first = receiver->chunks_read, written = (uint8_t)connection->head.answer.chunks_written;
    while (receiver->chunks_read != written && !receiver->ended && !walk->too_large &&
           connection_read(connection,
                           offsetof(struct shared_state, chunks) +
                               receiver->chunks_read % SHARED_CHUNKS * sizeof receiver->chunk,
                           receiver->chunk, sizeof receiver->chunk)) {
        connection_set(connection, ANSWER_FIELD(chunks_read), ++receiver->chunks_read, ERROR_LOGGED);
        for (size_t i = 0; i < SHARED_CHUNK_RECORDS && !receiver->ended; i++)
            take_record(receiver, &receiver->chunk[i]);
        walk->too_large = receiver->chunks_read % SHARED_CHUNKS == 0 && !fits(walk);
    }
    if (walk->too_large)
        connection_set(connection, ANSWER_FIELD(unwanted), 1, ERROR_LOGGED);
    return receiver->chunks_read != first;
}

static bool explain_break(const struct walk *walk, struct error *err)
{
    if (walk->too_large)
        return error_set(err,
                         "the graph of this heap would take more than half of the memory that is left") ||
               error_remedy(err, "run meminspect from outside the process's cgroup, or raise its limit");
    if (walk->answer.head.overdue)
        return error_of_kind(err, ERROR_PAUSE,
                             "the walk of Mono's heap was given up at --max-pause, which is %s",
                             format_duration((double)pause_limit_ms()).text) ||
               error_remedy(err, "raise it, or give `--max-pause none`");
    return error_set(err, "Mono went on, since meminspect did not keep up with the walk of its heap") ||
           error_remedy(err, "try again");
}

bool walk_receive(struct walk *walk, uint64_t sought_id, struct error *err)
{
    scoped_free struct receiver *receiver = xcalloc(1, sizeof *receiver);
    receiver->walk = walk;
    receiver->node = NO_NODE;
    large_table_reserve(&walk->references);
    struct shared_request request = {
        .question = ASK_GRAPH, .id = sought_id, .walk = walk->mode, .pause_ns = pause_limit_ms() * NS_PER_MS};
    bool answered = answer_ask(&walk->answer, walk->target, &request,
                               &(struct stream_reader){read_chunks, receiver}, walk->notes, err);
    struct connection *connection = connection_find(walk->target);
    if (connection && answered)
        read_chunks(connection, receiver);
    else if (connection) // it may have been cancelled
        connection_set(connection, ANSWER_FIELD(unwanted), 1, ERROR_LOGGED);
    if (walk->mode == WALK_SUMMED) {
        vec_each (root, &walk->roots)
            root->object = (uint64_t)map_get(&receiver->summed_ids, root->object);
        walk->sought = SOUGHT_ID;
    }
    map_deinit(&receiver->summed_ids);
    return answered && ((receiver->ended && !walk->too_large) || explain_break(walk, err));
}

static int compare_references(const void *left, const void *right)
{
    return COMPARE(((const struct reference *)left)->from, ((const struct reference *)right)->from);
}

bool walk_link(struct walk *walk, struct error *err)
{
    if (walk->mode == WALK_SUMMED)
        vec_sort(&walk->references, compare_references);
    for (size_t i = 0; i < walk->references.count; i++) {
        if (i % REFERENCES_A_STEP == 0 && !progress_step("following references", i, walk->references.count))
            return error_cancelled(err);
        struct reference *reference = &walk->references.items[i];
        reference->to = graph_find(&walk->graph, reference->to);
        graph_add_edge(&walk->graph, reference->from, (uint32_t)reference->to, 0);
    }
    return true;
}

const struct reference *walk_reference(const struct walk *walk, uint32_t from, uint32_t to)
{
    const struct reference *items = walk->references.items;
    size_t low = 0;
    for (size_t high = walk->references.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (items[middle].from < from)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < walk->references.count && items[low].from == from; low++)
        if (items[low].to == to)
            return &items[low];
    return NULL;
}

static int compare_lengths(const void *left, const void *right)
{
    return COMPARE(((const struct array_length *)left)->node, ((const struct array_length *)right)->node);
}

uint32_t walk_array_length(const struct walk *walk, uint32_t node)
{
    const struct array_length key = {.node = node},
                              *found = walk->lengths.count
                                           ? bsearch(&key, walk->lengths.items, walk->lengths.count,
                                                     sizeof key, compare_lengths)
                                           : NULL;
    return found ? found->length : 0;
}

void walk_deinit(struct walk *walk)
{
    graph_deinit(&walk->graph);
    vec_deinit(&walk->references);
    vec_deinit(&walk->roots);
    vec_deinit(&walk->lengths);
    vec_deinit(&walk->counts);
    answer_deinit(&walk->answer);
}
