#include "heap/holding/source.h"

#include "corefile/core.h"
#include "graph/pointers.h"
#include "heap/holding/moved.h"
#include "heap/holding/running_threads.h"
#include "heap/holding/stale.h"
#include "heap/holding/strength.h"
#include "heap/references.h"

#include <string.h>

struct seeking {
    struct range sought;
    uint64_t found_at; // the first pointer to it, or 0
};

static void look_at_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct seeking *seeking = context;
    for (size_t i = 0; i < count && !seeking->found_at; i++)
        if (range_holds(seeking->sought, untagged_near(seeking->sought, (struct range){0}, words[i])))
            seeking->found_at = address + i * WORD;
    const char *unaligned =
        seeking->found_at ? NULL : memmem(words, count * WORD, &seeking->sought.start, WORD);
    if (unaligned)
        seeking->found_at = address + (uint64_t)(unaligned - (const char *)words);
}

static uint64_t find_pointer(struct native_graph *native, struct range range, uint32_t block)
{
    struct seeking seeking = {.sought = blocks_reach(native->graph.blocks, block)};
    space_scan(native->scan->space, (struct range){round_down(range.start, WORD), round_up(range.end, WORD)},
               look_at_words, &seeking);
    return seeking.found_at;
}

static void label_edge(struct graph *graph, uint32_t from, uint32_t to, struct label *label)
{
    struct native_graph *native = graph->state;
    const struct variable *variable = graph_variable(graph, from);
    if (to >= graph->block_count || (variable && !variable->detail))
        return;
    if (variable) {
        struct origin origin = native->origins.items[variable->detail - 1];
        origin.first.where = find_pointer(native, origin.range, to) ?: origin.first.where;
        scoped_free char *description = root_describe(native->scan, origin.first);
        snprintf(label->field, sizeof label->field, "%s", description);
    } else if (!native->fields.graph &&
               from < graph->block_count) { // an offset is no name for a holder, and takes a search
        struct range range = blocks_range(graph->blocks, from);
        uint64_t at = find_pointer(native, range, to);
        if (at)
            snprintf(label->field, sizeof label->field, "+0x%lx", at - range.start);
    }
}

static uint32_t owner_of(struct graph *graph, uint64_t address, bool pooled)
{
    return pooled ? NO_NODE : blocks_find(graph->blocks, address);
}

static uint32_t block_type(struct graph *graph, uint32_t node)
{
    struct native_graph *native = graph->state;
    if (native->block_types && native->block_types[node])
        return native->block_types[node];
    uint32_t declared = (uint32_t)(uintptr_t)map_get(&native->fields.block_types, node);
    if (declared)
        return declared;
    const struct kind *kind = kinds_of(&native->kinds, blocks_range(graph->blocks, node));
    while (native->types.count <= kind->number)
        vec_push(&native->types, 0);
    uint32_t *type = &native->types.items[kind->number];
    return *type = *type ?: graph_add_type(graph, kind->name, 0);
}

static const struct graph_source source = {.label = label_edge, .owner = owner_of, .block_type = block_type};

struct edges {
    struct native_graph *native;
    struct pointers pointers;
    uint32_t block; // of the last pointer
    struct recent_pointers recent;
    struct stale_survey stale;
    struct loose_pointers loose; // those of blocks have no node yet
    bool divided;                // it has fields
};

// The source of a pointer is its address.
static void add_edges(void *context, const uint64_t *sources, const uint32_t *targets, size_t count)
{
    struct edges *edges = context;
    struct graph *graph = &edges->native->graph;
    const struct fields *fields = &edges->native->fields;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&graph->blocks->packed.items[targets[i] == NO_BLOCK ? 0 : targets[i]]);
    for (size_t i = 0; i < count; i++) {
        if (targets[i] == NO_BLOCK) {
            loose_pointers_add(&edges->loose,
                               (struct loose_pointer){edges->pointers.addresses[i], sources[i], NO_NODE});
            continue;
        }
        uint32_t block = edges->block;
        while (block + 1 < graph->block_count && blocks_address(graph->blocks, block + 1) <= sources[i])
            block++;
        if (block != edges->block || !block)
            edges->divided = map_get(&fields->block_types, edges->block = block);
        uint32_t strength = pointer_strength(&edges->recent, graph->blocks, targets[i], sources[i],
                                             edges->pointers.addresses[i]);
        uint32_t from = edges->divided ? fields_find(fields, sources[i], block) : block;
        if (from != block) {
            graph_add_edge(graph, from, targets[i], strength);
            continue;
        }
        // Past graph_add_edge(), which could put the edge off, and so out of step with the survey.
        if (!links_can_add(&graph->links, block))
            links_reopen(&graph->links, block);
        if (targets[i] != block && links_add(&graph->links, block, (targets[i] + 1) | strength) &&
            fields->graph)
            stale_note_edge(&edges->stale, sources[i] - blocks_address(graph->blocks, block));
    }
}

// While the block's memory is at hand.
static void note_type(void *context, uint32_t block)
{
    struct edges *edges = context;
    struct native_graph *native = edges->native;
    uint32_t type = block_type(&native->graph, block);
    native->block_types[block] = type <= UINT16_MAX ? (uint16_t)type : 0;
    const char *name = native->graph.types.items[type].name;
    stale_note_block(&edges->stale, graph_size(&native->graph, block), kind_is_text(name));
}

// Blocks come and go through a thread's cache without a trace in the allocator's own state.
static bool may_have_changed(const struct heap_scan *scan, uint64_t earlier_cpu_ns)
{
    return scan->estimated || heap_set_has_changed(&scan->members, &scan->live) ||
           process_cpu_ns(scan->live.modules->process) != earlier_cpu_ns;
}

bool native_graph_read(struct native_graph *native, struct heap_scan *scan, bool with_names,
                       struct error *err)
{
    *native = (struct native_graph){.scan = scan};
    kinds_init(&native->kinds, scan);
    struct graph *graph = &native->graph;
    graph_init(graph, &source, native, &scan->heap.blocks);
    if (with_names)
        native->fields = (struct fields){.graph = graph, .space = scan->space};
    bool running = !scan->threads.count && !core_of(scan->space->memory);
    uint64_t cpu_ns = running ? process_cpu_ns(scan->live.modules->process) : 0;
    if (running)
        running_threads_read(scan);
    const char *unseen = running ? "a register; `leaks` tells which" : scan->unseen;
    scoped_free char *unreached = xasprintf("it is lost%s%s", unseen ? ", or held by " : "", unseen ?: "");
    graph->lacks_edges = scan->lacks_memory;
    graph->unreached =
        scan->lacks_memory ? "memory that is missing may hold it" : graph_keep(graph, unreached);
    struct edges edges = {.native = native,
                          .pointers = {.blocks = graph->blocks, .visit = add_edges, .context = &edges}};
    if (running)
        loose_pointers_init(&edges.loose, &scan->heap.blocks);
    bool ok = variables_add(graph, scan, with_names ? &native->fields : NULL, &native->origins, &edges.loose);
    if (ok && with_names)
        native->block_types = large_table_create(graph->block_count * sizeof *native->block_types);
    struct sifting sifting = {.by_address = true, .before = with_names ? note_type : NULL};
    ok = ok && references_sift(&edges.pointers, scan->space, sifting);
    loose_pointers_place(&edges.loose, graph->blocks, &native->fields);
    SCOPED(newcomers_deinit) struct newcomers newcomers = {.graph = graph, .loose = edges.loose};
    bool changed = ok && running && may_have_changed(scan, cpu_ns) && newcomers_add(&newcomers, scan);
    ok = ok && graph_finish(graph, err);
    if (ok && with_names)
        stale_pointers_mark(&edges.stale, graph);
    stale_survey_deinit(&edges.stale);
    ok = ok && (!changed || moved_pointers_add(&newcomers, scan, &native->fields, &native->origins, err));
    scan->estimated |= newcomers.saw_change;
    return ok;
}

void native_graph_deinit(struct native_graph *native)
{
    graph_deinit(&native->graph);
    kinds_deinit(&native->kinds);
    vec_deinit(&native->types);
    free(TAKE(native->block_types));
    fields_deinit(&native->fields);
    vec_deinit(&native->origins);
}
