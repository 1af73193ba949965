// Ruby's heap as a graph. One pass over the pages gives each object a node, and a second adds its edges.
#include "analysis/native_heap.h"
#include "arch/loads.h"
#include "graph/dominators.h"
#include "graph/paths.h"
#include "memory/scan_step.h"
#include "proc/own_memory.h"
#include "ruby/graph/edges.h"
#include "ruby/graph/nodes.h"
#include "ruby/graph/owners.h"
#include "ruby/graph/search.h"
#include "ruby/graph/threads.h"
#include "ruby/graph/variables.h"
#include "ruby/graph/vm_roots.h"
#include "ruby/objects/glimpse.h"
#include "ruby/objects/open.h"

#include <string.h>

#define CONTAINER_TRIES 3
#define SLOT_ENTRY_BYTES 4
#define OBJECT_COST_BYTES (sizeof(struct graph_node) + 2 * sizeof(struct link_pair) + PATHS_NODE_BYTES)
#define NODE_LIMIT_MIN 1024

struct labelling {
    uint64_t sought;
    struct member member;
    bool found;
};

static bool find_member(void *context, struct member member)
{
    struct labelling *labelling = context;
    labelling->member = member;
    labelling->found = member.value == labelling->sought;
    return !labelling->found;
}

static void label_edge(struct graph *graph, uint32_t from, uint32_t to, struct label *label)
{
    struct build *build = graph->state;
    struct ruby_object object;
    struct labelling labelling = {.sought = graph_id(graph, to)};
    if (graph_variable(graph, from) || graph_variable(graph, to) ||
        !ruby_object_read(&build->reader, graph_id(graph, from), &object))
        return;
    build->reader.words_left = build->word_budget;
    ruby_members_each(&build->reader, &object, find_member, &labelling);
    scoped_free char *name =
        labelling.found ? ruby_member_name(&build->reader, &object, labelling.member) : NULL;
    if (!name)
        return;
    snprintf(label->field, sizeof label->field, "%s", name);
    if (labelling.member.kind == MEMBER_FIELD ||
        (labelling.member.kind <= MEMBER_NAMED_VARIABLE && *name == '@'))
        label->kind = ruby_variables_are_of_library(build, &object) ? LABEL_LIBRARY : LABEL_MEMBER;
}

static char *glimpse(struct graph *graph, uint32_t node)
{
    struct build *build = graph->state;
    struct ruby_object object;
    return ruby_object_read(&build->reader, graph_id(graph, node), &object)
               ? ruby_glimpse(&build->reader, &object)
               : NULL;
}

static uint32_t find(struct graph *graph, uint64_t id)
{
    uint32_t node = nodes_find(graph->state, id);
    return node != NO_NODE && graph_id(graph, node) == id ? node : NO_NODE;
}

static uint32_t owner_of(struct graph *graph, uint64_t address, bool pooled)
{
    struct build *build = graph->state;
    uint32_t block = pooled ? NO_BLOCK : owners_block(build, address);
    return block == NO_BLOCK ? NO_NODE : owners_node(build, block);
}

static uint64_t count_in(struct graph *graph, uint32_t node)
{
    const struct build *build = graph->state;
    return 1 + (node < build->summed.count ? build->summed.items[node] : 0ULL);
}

static uint64_t guessed_size(struct graph *graph, uint32_t node)
{
    const struct build *build = graph->state;
    return (uintptr_t)map_get(&build->guessed, node);
}

static const struct graph_source source = {.label = label_edge,
                                           .glimpse = glimpse,
                                           .find = find,
                                           .owner = owner_of,
                                           .count = count_in,
                                           .guessed_size = guessed_size};

static void count_slots(void *slots, const struct ruby_page *page)
{
    *(uint64_t *)slots += page->slots;
}

// With too little memory for a node each, objects are summed, and the nodes take a part of what is left.
static bool choose_node_limit(struct build *build, uint64_t slots, struct error *err)
{
    if (own_memory_allows(slots * (SLOT_ENTRY_BYTES + OBJECT_COST_BYTES)))
        return true;
    build->node_limit = slots / 16;
    while (build->node_limit > NODE_LIMIT_MIN &&
           !own_memory_allows(slots * SLOT_ENTRY_BYTES +
                              2 * build->node_limit * (OBJECT_COST_BYTES + DOMINATORS_NODE_BYTES)))
        build->node_limit /= 2;
    build->node_limit = MAX(build->node_limit, 1);
    return own_memory_check(slots * SLOT_ENTRY_BYTES, "an index of Ruby's heap", err);
}

// Without malloc's blocks there is still a graph, but no structure has a known end.
static void read_blocks(struct build *build, struct target *target, struct heap_scan *scan,
                        struct error *why_not)
{
    SCOPED(notes_deinit) struct notes notes = {0};
    struct heap_scan_options options = {.mode = HEAP_SCAN_LIVE, .keep_blocks = true, .never_stop = true};
    if (!native_scan(target, scan, options, &notes, why_not)) {
        heap_scan_deinit(scan);
        *scan = (struct heap_scan){0};
        return;
    }
    build->blocks = &scan->heap.blocks;
    build->owners = large_table_create(blocks_count(build->blocks) * sizeof *build->owners);
}

static void add_page(void *context, const struct ruby_page *page)
{
    nodes_add_page(context, page);
}

static void add_object(void *context, struct ruby_object *object)
{
    struct build *build = context;
    if (build->node_limit && ruby_is_plain(object) && object->address != build->asked_for) {
        struct ruby_buffers buffers = ruby_buffers_of(&build->reader, object);
        owners_claim_buffers(build, NO_NODE, &buffers);
        return;
    }
    uint32_t node = nodes_add(build, object);
    if (node != NO_NODE)
        ruby_edges_prepare(build, node, object);
}

// A container that grew while it was read has moved, and what was read of it may have been freed.
static void add_edges_of(struct build *build, uint32_t node, struct ruby_object *object)
{
    for (int tries = 0; tries < CONTAINER_TRIES; tries++) {
        bool is_large = graph_size(&build->graph, node) >= DOUBTFUL_BYTES && object->type != T_STRING;
        struct ruby_buffers before =
            is_large ? ruby_buffers_of(&build->reader, object) : (struct ruby_buffers){0};
        ruby_edges_add(build, node, object);
        if (!before.bytes || build->node_limit)
            return;
        struct ruby_buffers after = ruby_buffers_of(&build->reader, object);
        if (memcmp(&before, &after, sizeof before) == 0)
            return;
        space_forget_all(&build->reader.space);
        if (!nodes_read(build, node, object))
            return;
    }
}

// Nodes may be added meanwhile.
static bool add_edges(struct build *build)
{
    nodes_follow_deferred(build);
    for (uint32_t node, done = 0; (node = nodes_take_next(build)) != NO_NODE; done++) {
        struct ruby_object object;
        if (done % BLOCKS_A_STEP == 0 && !scan_step("following references", done, graph_count(&build->graph)))
            return false;
        if (nodes_read(build, node, &object))
            add_edges_of(build, node, &object);
    }
    return true;
}

static bool read_heap(struct build *build, struct error *err)
{
    if (!ruby_heap_walk(&build->reader, (struct heap_visitor){add_page, add_object, build}, err))
        return false;
    space_forget_all(&build->reader.space);
    uint32_t vm = vm_roots_prepare(build);
    ruby_variables_find_namespaces(build);
    ruby_threads_add_roots(build);
    ruby_variables_add_globals(build);
    if (!add_edges(build))
        return error_cancelled(err);
    vm_roots_add(build, vm);
    if (!add_edges(build))
        return error_cancelled(err);
    search_for_sizes(build);
    if (build->node_limit)
        nodes_sum_rest(build);
    return true;
}

// Where references are missing, what no root reaches may still be alive.
static void hold_unreached(struct graph *graph)
{
    uint32_t root = graph_add_root(graph,
                                   (struct variable){.name = "(garbage, or held by what was not read)",
                                                     .library = true,
                                                     .described = true},
                                   RANK_UNSEEN);
    for (uint32_t node = 0; node < root && root != NO_NODE; node++)
        if (!graph_variable(graph, node))
            graph_add_edge(graph, root, node, EDGE_WEAK);
}

static uint64_t count_collections(struct ruby_reader *reader)
{
    struct load_path path = {0};
    uint64_t count = 0;
    if (load_path_find(reader->space.memory, module_lookup(reader->ruby.module, "rb_gc_count"), &path))
        load_path_read(reader->space.memory, &path, &count);
    return count;
}

// Gives whether references are missing.
static bool note_gaps(const struct build *build, const struct error *no_blocks, struct notes *notes)
{
    if (!build->blocks)
        notes_add(notes, "what C structures hold is left out, since malloc's heap was not read: %s",
                  no_blocks->cause);
    if (build->reader.space.missed_swap)
        notes_add(notes, "objects in swap are left out: reading them would bring them back in");
    if (!build->reader.words_left)
        notes_add(notes, "the heap is damaged, so not all references were followed");
    if (build->node_limit)
        notes_add(notes,
                  "memory is short, so most objects count as part of the first that refers to them; from "
                  "outside the cgroup, the rows would be exact");
    bool missing = !build->blocks || build->reader.space.missed_swap || !build->reader.words_left;
    notes->estimated |= build->node_limit != 0;
    notes->incomplete |= missing;
    return missing;
}

static void build_deinit(struct build *build)
{
    graph_deinit(&build->graph);
    ruby_reader_close(&build->reader);
    nodes_deinit(build);
    ruby_variables_deinit(build);
    free(build->owners);
    map_deinit(&build->data_kinds);
    map_deinit(&build->thread_tables);
    vec_deinit(&build->threads);
    vec_deinit(&build->vm_blocks);
    vec_deinit(&build->unsized);
}

bool ruby_read_graph(struct target *target, const struct graph_request *request, struct error *err)
{
    scoped_heap_scan struct heap_scan scan = {0};
    SCOPED(build_deinit) struct build build = {.asked_for = request->object};
    struct ruby_reader *reader = &build.reader;
    struct error no_blocks = {0};
    uint64_t slots = 0;
    if (!ruby_reader_open_all(reader, &target->modules, err))
        return false;
    build.word_budget = reader->words_left;
    uint64_t collections = count_collections(reader);
    read_blocks(&build, target, &scan, &no_blocks);
    ruby_pages_each(reader->layout, &reader->space, count_slots, &slots);
    graph_init(&build.graph, &source, &build, NULL);
    if (!choose_node_limit(&build, slots, err) || !read_heap(&build, err) ||
        !heap_scan_check_alive(&target->modules, err))
        return false;
    if (count_collections(reader) != collections || scan.estimated) {
        request->notes->estimated = true;
        build.graph.unreached = "it waits to be collected, or was moved while the heap was read";
        notes_add(request->notes,
                  "the process was busy while its heap was read, so these figures are estimates");
    }
    if (note_gaps(&build, &no_blocks, request->notes) || scan.lacks_memory)
        hold_unreached(&build.graph);
    return graph_finish(&build.graph, err) && request->use(&build.graph, request, err);
}
