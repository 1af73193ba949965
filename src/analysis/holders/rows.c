#include "analysis/holders/rows.h"

#include "analysis/holders/names.h"
#include "base/units.h"
#include "graph/bits.h"
#include "memory/scan_step.h"

#include <string.h>

#define CHILDREN_MAX 16
#define CHILD_SHARE 200  // a row is at least this fraction of its parent
#define OPENED_SHARE 500 // and, below the top, is opened in turn if it is this fraction of the heap
#define GUESSED_SHARE 20 // a row gets a note if more than this fraction of it is held by a guess
#define GUESSED_ROWS_MAX 3
#define MEMBERS_MAX 256
#define ACCUMULATION_STEPS 16

struct sum {
    uint64_t count, bytes;
};

// By a small number.
struct sums {
    VEC(struct sum) all;
    VEC(uint32_t) used;
};

struct builder {
    struct holder_list *list;
    struct graph *graph;
    const struct paths *paths;
    const struct dominators *tree;
    struct counter_reader *reader;
    uint32_t *types;   // by place
    uint32_t *sites;   // by place, plus 1; NULL without the agent
    uint64_t *claimed; // by place: the tops of the rows that have no parent
    struct sums by_type, by_site;
    unsigned guessed_rows;
};

static inline void sums_add(struct sums *sums, uint32_t number, uint64_t count, uint64_t bytes)
{
    while (number >= sums->all.count)
        vec_push(&sums->all, (struct sum){0});
    if (!sums->all.items[number].count)
        vec_push(&sums->used, number);
    sums->all.items[number].count += count;
    sums->all.items[number].bytes += bytes;
}

// Takes out the number with most bytes. False if there is none.
static bool sums_take(struct sums *sums, uint32_t *number, struct sum *sum)
{
    *sum = (struct sum){0};
    vec_each (used, &sums->used)
        if (sums->all.items[*used].bytes > sum->bytes)
            *sum = sums->all.items[*number = *used];
    if (sum->bytes)
        sums->all.items[*number].bytes = 0;
    return sum->bytes;
}

static void sums_clear(struct sums *sums)
{
    vec_each (used, &sums->used)
        sums->all.items[*used] = (struct sum){0};
    sums->used.count = 0;
}

static void sums_deinit(struct sums *sums)
{
    vec_deinit(&sums->all);
    vec_deinit(&sums->used);
}

// The place after `place` in a row, passing over what other holders have claimed.
static inline uint32_t next_place(const struct builder *builder, uint32_t place, uint32_t end)
{
    while (place < end && bit_is_set(builder->claimed, place))
        place = builder->tree->ends[place];
    return place;
}

static inline bool is_guessed(const struct builder *builder, uint32_t place)
{
    return builder->paths->guessed && bit_is_set(builder->paths->guessed, builder->tree->nodes[place]);
}

// Every row states its guesses. Many of them in the program's own objects put the whole table in doubt.
static void note_guess(struct builder *builder, const struct holder *row, int64_t bytes)
{
    struct holder_list *list = builder->list;
    if (row->parent != NO_HOLDER || row->kind == HOLDER_OTHER || strstr(row->name, GUESSED) ||
        bytes <= row->retained_bytes / GUESSED_SHARE || bytes < list->total_bytes / NOTED_SHARE)
        return;
    list->notes.estimated = true;
    if (builder->guessed_rows++ < GUESSED_ROWS_MAX)
        notes_add(&list->notes, "%s counts for %s by a guess", format_size((double)bytes).text, row->name);
}

static void explain_guesses(struct holder_list *list)
{
    int64_t bytes = 0;
    vec_each (row, &list->rows)
        bytes += row->parent == NO_HOLDER ? MAX(row->guessed_bytes, 0) : 0;
    if (bytes)
        notes_add(
            &list->notes,
            "in the whole heap, the holders of %s are guessed: the only words that lead there may be stale",
            format_size((double)bytes).text);
}

static void measure(struct builder *builder, const place_list *tops, struct holder *row)
{
    const struct dominators *tree = builder->tree;
    const struct graph_source *source = builder->graph->source;
    uint64_t guessed_program_bytes = 0;
    row->retained_bytes = row->retained_count = 0;
    row->guessed_bytes = source->guessed_size ? 0 : UNKNOWN;
    vec_each (top, tops) {
        for (uint32_t place = *top, end = tree->ends[*top]; place < end;
             place = next_place(builder, place + 1, end)) {
            if (builder->types[place] == VARIABLE_TYPE)
                continue;
            uint64_t bytes = dominators_own(tree, place);
            uint64_t count = source->count ? source->count(builder->graph, tree->nodes[place]) : 1;
            row->retained_bytes += (int64_t)bytes;
            row->retained_count += (int64_t)count;
            if (is_guessed(builder, place)) {
                row->guessed_bytes += (int64_t)bytes;
                if (!(builder->graph->types.items[builder->types[place]].flags & NODE_RUNTIME))
                    guessed_program_bytes += bytes;
            } else if (source->guessed_size) {
                row->guessed_bytes +=
                    (int64_t)MIN(bytes, source->guessed_size(builder->graph, tree->nodes[place]));
            }
            sums_add(&builder->by_type, builder->types[place], count, bytes);
            if (builder->sites && builder->sites[place])
                sums_add(&builder->by_site, builder->sites[place] - 1, count, bytes);
        }
    }
    note_guess(builder, row, (int64_t)guessed_program_bytes);
    struct notes *notes = &builder->list->notes;
    uint32_t number = 0;
    struct sum sum;
    for (size_t i = 0; i < HOLDER_CONTENTS && sums_take(&builder->by_type, &number, &sum); i++)
        row->contents[i] =
            (struct holder_content){notes_keep(notes, builder->graph->types.items[number].name),
                                    (int64_t)sum.count, (int64_t)sum.bytes};
    for (size_t i = 0; i < HOLDER_SITES && sums_take(&builder->by_site, &number, &sum); i++)
        row->sites[i] = (struct holder_site){
            notes_keep(notes, stack_location(counter_reader_stack(builder->reader, number))), number,
            (int64_t)sum.bytes};
    sums_clear(&builder->by_type);
    sums_clear(&builder->by_site);
}

static uint32_t largest_part(const struct builder *builder, uint32_t place)
{
    uint32_t largest = 0;
    dominators_each_child (child, builder->tree, place)
        if (!bit_is_set(builder->claimed, child) &&
            (!largest ||
             dominators_retained(builder->tree, child) > dominators_retained(builder->tree, largest)))
            largest = child;
    return largest;
}

// The row's object that retains most, or 0.
static uint32_t main_object(const struct builder *builder, const place_list *tops)
{
    uint32_t largest = *tops->items;
    vec_each (top, tops)
        if (dominators_retained(builder->tree, *top) > dominators_retained(builder->tree, largest))
            largest = *top;
    while (largest && builder->types[largest] == VARIABLE_TYPE)
        largest = largest_part(builder, largest);
    return largest;
}

static bool keeps_most(const struct builder *builder, uint32_t place, int64_t bytes)
{
    return place && dominators_retained(builder->tree, place) > (uint64_t)(bytes - bytes / 3);
}

// The path goes on to where the memory accumulates.
static char *describe_path(struct builder *builder, uint32_t place, int64_t bytes)
{
    for (unsigned steps = 0; steps < ACCUMULATION_STEPS; steps++) {
        uint32_t child = largest_part(builder, place);
        if (!keeps_most(builder, child, bytes))
            break;
        place = child;
    }
    return name_describe_path(builder->graph, builder->paths, builder->tree->nodes[place]);
}

uint32_t rows_add_bare(struct holder_list *list, const struct claim *claim, uint32_t parent)
{
    const char *key = claim->key ?: claim->name;
    uint64_t id = map_hash(parent == NO_HOLDER ? 0 : list->rows.items[parent].id, key, strlen(key));
    while (holder_list_find(list, holder_id(id)) != NO_HOLDER)
        id += 2;
    holder_list_add(list, (struct holder){.id = holder_id(id),
                                          .parent = parent,
                                          .kind = claim->kind,
                                          .name = claim->name,
                                          .type = claim->type,
                                          .retained_bytes = (int64_t)claim->bytes,
                                          .retained_count = UNKNOWN,
                                          .guessed_bytes = UNKNOWN});
    return (uint32_t)list->rows.count - 1;
}

// A row that is being opened.
struct lineage {
    uint32_t row;
    uint32_t type; // of its objects; VARIABLE_TYPE if they are of any
    unsigned depth;
};

// A container's insides and the further links of a list or tree belong to the row that has the first.
static bool is_folded(const struct builder *builder, const struct lineage *lineage, uint32_t type)
{
    return type != VARIABLE_TYPE &&
           (type == lineage->type || builder->graph->types.items[type].flags & NODE_INSIDE);
}

struct opening {
    claim_list parts;
    struct map by_name; // an index in `parts`, plus 1
    struct map members; // their names, by place
};

static void name_members(struct builder *builder, uint32_t object, const struct claim *claim,
                         struct map *members)
{
    const struct dominators *tree = builder->tree;
    size_t edges = 0;
    graph_each_edge (edge, builder->graph, tree->nodes[object]) {
        uint32_t place = tree->places[edge_target(*edge)];
        if (++edges > MEMBERS_MAX)
            return;
        if (place <= object || place >= tree->ends[object] ||
            dominators_retained(tree, place) < claim->bytes / CHILD_SHARE)
            continue;
        struct label label = graph_label(builder->graph, tree->nodes[object], edge_target(*edge));
        if (label.kind == LABEL_ELEMENT)
            continue;
        bool is_expression = claim->kind == HOLDER_NAMED && !strchr(claim->name, ' ');
        scoped_free char *name = xasprintf("%s%s%s", is_expression ? claim->name : "",
                                           is_expression ? label.separator : "", label.field);
        map_put(members, place, (void *)graph_keep(builder->graph, name));
    }
}

static void add_part(const struct builder *builder, struct opening *opening, uint32_t place)
{
    const struct variable *variable = builder->types[place] == VARIABLE_TYPE
                                          ? graph_variable(builder->graph, builder->tree->nodes[place])
                                          : NULL;
    const char *name = variable ? variable->name : map_get(&opening->members, place);
    struct claim part = {.kind = name ? HOLDER_NAMED : HOLDER_TYPE,
                         .name = name ?: builder->graph->types.items[builder->types[place]].name,
                         .type = variable ? variable->type : NULL};
    size_t number = (uintptr_t)map_get(&opening->by_name, (uint64_t)part.name);
    if (!number) {
        vec_push(&opening->parts, part);
        map_put(&opening->by_name, (uint64_t)part.name, (void *)(number = opening->parts.count));
    }
    vec_push(&opening->parts.items[number - 1].tops, place);
    opening->parts.items[number - 1].bytes += dominators_retained(builder->tree, place);
}

// `object` stands for the whole row, or is 0.
static claim_list divide(struct builder *builder, const struct claim *claim, const struct lineage *lineage,
                         uint32_t object)
{
    const struct dominators *tree = builder->tree;
    struct opening opening = {0};
    if (object)
        name_members(builder, object, claim, &opening.members);
    // The tops of a row that is a mere collection are its parts.
    bool mixed = claim->kind == HOLDER_UNREACHABLE || (claim->kind != HOLDER_TYPE && !object);
    vec_each (top, &claim->tops) {
        bool names_parts = claim->kind == HOLDER_OTHER;
        uint32_t end = tree->ends[*top], place = *top;
        if (!names_parts && (!mixed || builder->types[place] == VARIABLE_TYPE))
            place = next_place(builder, place + 1, end);
        while (place < end) {
            bool folded = place == object || (!map_get(&opening.members, place) &&
                                              is_folded(builder, lineage, builder->types[place]));
            if (!folded)
                add_part(builder, &opening, place);
            place = next_place(builder, folded ? place + 1 : tree->ends[place], end);
        }
    }
    map_deinit(&opening.by_name);
    map_deinit(&opening.members);
    claims_sort(&opening.parts);
    return opening.parts;
}

static bool add_row(struct builder *builder, const struct claim *claim, const struct lineage *above)
{
    struct holder_list *list = builder->list;
    struct lineage lineage = {.row = rows_add_bare(list, claim, above ? above->row : NO_HOLDER),
                              .depth = above ? above->depth + 1 : 0};
    struct holder *row = &list->rows.items[lineage.row];
    measure(builder, &claim->tops, row);
    int64_t bytes = row->retained_bytes;
    uint32_t object = main_object(builder, &claim->tops);
    if (!object || !bytes) {
        list->rows.count -= !bytes;
        return true;
    }
    row->example = builder->tree->nodes[object] + 1;
    bool whole = claim->kind < HOLDER_UNREACHABLE && keeps_most(builder, object, bytes);
    if (whole || claim->kind == HOLDER_TYPE) {
        lineage.type = builder->types[object];
        row->type = row->type ?: notes_keep(&list->notes, builder->graph->types.items[lineage.type].name);
    }
    scoped_free char *path = claim->kind == HOLDER_OTHER ? NULL : describe_path(builder, object, bytes);
    row->path = notes_keep(&list->notes, path);
    if (lineage.depth == HOLDER_DEPTH_MAX || (above && bytes < list->total_bytes / OPENED_SHARE))
        return true;
    bool single = whole || (claim->kind == HOLDER_TYPE && claim->tops.count == 1);
    SCOPED(claims_deinit) claim_list parts = divide(builder, claim, &lineage, single ? object : 0);
    for (size_t i = 0; i < MIN(parts.count, CHILDREN_MAX); i++)
        if (parts.items[i].bytes >= (uint64_t)bytes / CHILD_SHARE &&
            !add_row(builder, &parts.items[i], &lineage))
            return false;
    return scan_step("naming holders", list->rows.count, 0);
}

static void note_site(void *context, const struct live_block *block)
{
    const struct builder *builder = context;
    uint32_t node = block->mapping
                        ? NO_NODE
                        : builder->graph->source->owner(builder->graph, block->address, block->pooled);
    if (node != NO_NODE && counter_reader_stack(builder->reader, block->site))
        builder->sites[builder->tree->places[node]] = block->site + 1;
}

static bool prepare(struct builder *builder)
{
    const struct dominators *tree = builder->tree;
    for (uint32_t node = 0; node + 1 < tree->count; node++) {
        if (node % BLOCKS_A_STEP == 0 && !scan_step("naming objects", node, tree->count))
            return false;
        builder->types[tree->places[node]] = graph_type(builder->graph, node);
    }
    if (!builder->reader || !builder->graph->source->owner)
        return true;
    builder->sites = large_table_create(tree->count * sizeof *builder->sites);
    return counter_reader_each_block(builder->reader, note_site, builder);
}

bool rows_add(struct holder_list *list, const claim_list *claims, struct graph *graph,
              const struct paths *paths, const struct dominators *tree, struct counter_reader *reader)
{
    scoped_free uint32_t *types = large_table_create(tree->count * sizeof *types);
    scoped_free uint64_t *claimed = bits_create(tree->count);
    struct builder builder = {.list = list,
                              .graph = graph,
                              .paths = paths,
                              .tree = tree,
                              .reader = reader,
                              .types = types,
                              .claimed = claimed};
    vec_each (claim, claims)
        vec_each (top, &claim->tops)
            bit_set(claimed, *top);
    bool ok = prepare(&builder);
    vec_each (claim, claims)
        ok = ok && add_row(&builder, claim, NULL);
    explain_guesses(list);
    free(builder.sites);
    sums_deinit(&builder.by_type);
    sums_deinit(&builder.by_site);
    return ok;
}
