// Perl's values. The input is a byte that chooses the build and the folding, and then damage to a sound
// model.
#include "fuzz.h"

#include "../support/models/perl_heap.h"
#include "../support/models/scripts.h"
#include "analysis/holders/holders.h"
#include "perl/objects.h"

#include <string.h>

struct reading {
    struct target *model;
    int64_t bytes; // by `types`
    bool sound;
};

static int64_t count_held(const struct holder_list *list, const char *name)
{
    vec_each (row, &list->rows)
        if (row->parent == NO_HOLDER && strcmp(row->name, name) == 0)
            return row->retained_count;
    return 0;
}

static void open_values(struct target *model, struct graph *graph)
{
    for (uint32_t node = 0; node < graph_count(graph); node++) {
        SCOPED(object_list_deinit) struct object_list fields = {0};
        if (!graph_variable(graph, node))
            perl_fields(model, &(struct object_request){.id = graph_id(graph, node), .limit = 4}, &fields,
                        ERROR_LOGGED);
        REQUIRE(fields.rows.count <= 4);
        graph_each_edge (edge, graph, node)
            graph_label(graph, node, edge_target(*edge));
    }
}

static bool check_graph(struct graph *graph, const struct graph_request *request, struct error *err)
{
    struct reading *reading = request->context;
    SCOPED(holder_list_deinit) struct holder_list list = {0};
    SCOPED(paths_deinit) struct paths paths = {0};
    SCOPED(dominators_deinit) struct dominators tree = {0};
    REQUIRE(holders_find(&list, graph, &paths, &tree, NULL, err));
    int64_t bytes = 0, count = 0;
    vec_each (row, &list.rows) {
        bytes += row->parent == NO_HOLDER ? row->retained_bytes : 0;
        count += row->parent == NO_HOLDER ? row->retained_count : 0;
    }
    REQUIRE(bytes == list.total_bytes);
    open_values(reading->model, graph);
    reading->sound = bytes == reading->bytes && count == PERL_MODEL_VALUES &&
                     count_held(&list, "%main::cache") == 2 && count_held(&list, "my @log in app.pl") == 3 &&
                     count_held(&list, "(unreachable)") == 2;
    return true;
}

DAMAGE_HARNESS(perl_heap)
{
    uint64_t choice = input_take(&input, 1);
    scoped_model struct target *model = perl_heap_model(PERL_MODEL_VERSION(choice / 4), choice & 1);
    model_damage(input.bytes, input.size);
    SCOPED(type_list_deinit) struct type_list types = {0};
    SCOPED(notes_deinit) struct notes notes = {0};
    struct reading reading = {.model = model};
    perl_types(model, &(struct types_request){0}, &types, ERROR_LOGGED);
    vec_each (row, &types.rows) {
        REQUIRE(row->name && row->live_count > 0 && row->live_bytes >= row->live_count);
        reading.bytes += row->live_bytes;
    }
    struct graph_request request = {
        .for_holders = true, .notes = &notes, .use = check_graph, .context = &reading};
    if (choice & 2)
        perl_read_folded_graph(&model->modules, &request, ERROR_LOGGED);
    else
        perl_read_graph(model, &request, ERROR_LOGGED);
    return reading.sound;
}
