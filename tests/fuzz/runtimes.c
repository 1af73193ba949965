// The runtimes that are read from outside. The input is a byte that chooses the version, and then damage to a
// sound model.
#include "fuzz.h"

#include "../support/models/runtimes.h"
#include "analysis/holders/holders.h"
#include "jvm/hotspot/heap_range.h"
#include "jvm/hotspot/hotspot.h"
#include "mono/runtime.h"
#include "python/python.h"
#include "ruby/ruby.h"

// The number of objects that `types` finds, each of which must have at least `least_bytes`.
static int64_t count_objects(struct target *model, __typeof__(python_types) *types, int64_t least_bytes)
{
    SCOPED(type_list_deinit) struct type_list list = {0};
    int64_t objects = 0;
    if (!types(model, &(struct types_request){0}, &list, ERROR_LOGGED))
        return 0;
    vec_each (row, &list.rows) {
        REQUIRE(row->name && row->live_count > 0 && row->live_bytes >= row->live_count * least_bytes);
        objects += row->live_count;
    }
    return objects;
}

static range_list find_heap(struct target *model, void (*find)(struct space *, range_list *))
{
    scoped_space struct space space;
    range_list ranges = {0};
    REQUIRE(space_open(&space, &model->modules, (struct space_options){0}, ERROR_LOGGED));
    find(&space, &ranges);
    vec_each (range, &ranges)
        REQUIRE(range->start < range->end && (range == ranges.items || range[-1].end <= range->start));
    return ranges;
}

// Else `rss` would give the runtime some of the mappings that follow its heap.
static uint64_t require_mapped(const range_list *ranges)
{
    uint64_t bytes = 0;
    vec_each (range, ranges) {
        REQUIRE(model_is_mapped(range->start) && model_is_mapped(range->end - 1));
        bytes += range_bytes(*range);
    }
    return bytes;
}

// Asks for all that the graph's source can say of each node and edge.
static bool question_graph(struct graph *graph, const struct graph_request *request, struct error *err)
{
    for (uint32_t node = 0; node < graph_count(graph); node++) {
        graph_each_edge (edge, graph, node) {
            REQUIRE(edge_target(*edge) < graph_count(graph) && !graph_variable(graph, edge_target(*edge)));
            graph_label(graph, node, edge_target(*edge));
        }
        if (graph_variable(graph, node))
            continue;
        SCOPED(object_list_deinit) struct object_list fields = {0};
        graph->source->name(graph, node, &(struct variable){0});
        free(graph->source->glimpse(graph, node));
        if (node % 8 == 0)
            python_fields(request->context,
                          &(struct object_request){.id = graph_id(graph, node), .limit = 16}, &fields, err);
        REQUIRE(fields.rows.count <= 17); // an entry may take two
    }
    SCOPED(holder_list_deinit) struct holder_list holders = {0};
    SCOPED(paths_deinit) struct paths paths = {0};
    SCOPED(dominators_deinit) struct dominators tree = {0};
    REQUIRE(holders_find(&holders, graph, &paths, &tree, NULL, err));
    int64_t bytes = 0;
    vec_each (row, &holders.rows)
        bytes += row->parent == NO_HOLDER ? row->retained_bytes : 0;
    REQUIRE(bytes == holders.total_bytes);
    return true;
}

DAMAGE_HARNESS(python_types)
{
    scoped_model struct target *model =
        python_heap_model(PYTHON_MINOR_FIRST + input_take(&input, 1) % PYTHON_MINORS, false);
    model_damage(input.bytes, input.size);
    SCOPED(notes_deinit) struct notes notes = {0};
    struct graph_request request = {
        .for_holders = true, .notes = &notes, .use = question_graph, .context = model};
    python_read_graph(model, &request, ERROR_LOGGED);
    return count_objects(model, python_types, 0) == PYTHON_MODEL_OBJECTS;
}

DAMAGE_HARNESS(ruby_types)
{
    scoped_model struct target *model =
        ruby_heap_model(RUBY_MINOR_FIRST + input_take(&input, 1) % RUBY_MINORS, false);
    model_damage(input.bytes, input.size);
    scoped_vec range_list pages = find_heap(model, ruby_find_pages);
    int64_t objects = count_objects(model, ruby_types, RUBY_SLOT_BYTES_MIN);
    REQUIRE((uint64_t)objects * RUBY_SLOT_BYTES_MIN <= require_mapped(&pages));
    return objects == RUBY_MODEL_OBJECTS;
}

DAMAGE_HARNESS(sgen)
{
    scoped_model struct target *model = sgen_model();
    input_take(&input, 1); // it has one version
    model_damage(input.bytes, input.size);
    scoped_vec range_list regions = find_heap(model, sgen_find_heap);
    require_mapped(&regions);
    return regions.count == 2 && regions.items[0].start == SGEN_SECTION &&
           regions.items[1].end == SGEN_BLOCK(3);
}

DAMAGE_HARNESS(hotspot)
{
    scoped_model struct target *model = hotspot_model(input_take(&input, 1) % 2 ? "Flag" : "JVMFlag");
    model_damage(input.bytes, input.size);
    SCOPED(hotspot_deinit) struct hotspot vm;
    scoped_vec range_list heap = find_heap(model, hotspot_find_heap);
    bool known = hotspot_init(&vm, &model->modules, ERROR_LOGGED);
    REQUIRE(heap.count <= known);
    return known && hotspot_flag(&vm, "UseG1GC", false) && heap.count &&
           range_bytes(heap.items[0]) == HOTSPOT_HEAP_BYTES;
}
