#include "analysis/call_tree.h"

#include "base/id_map.h"
#include "base/progress.h"
#include "base/templates.h"
#include "symbols/blame.h"
#include "symbols/outline.h"

#include <string.h>

#define SHAPES 4 // each direction, with and without native frames

// The shape outlasts a snapshot, so that each stack is walked once. A parent comes before its children.
struct branch {
    const char *name;
    uint32_t parent;
};

struct shape {
    VEC(struct branch) branches;
    struct map children;    // by parent and name: an index
    struct id_map stacks;   // by address: an index in `ends`, plus 1
    VEC(uint32_t) ends;     // the branch where each ends
    uint32_t blame_changes; // when `ends` was begun
};

struct sums {
    int64_t total_bytes, own_bytes;
    uint32_t branch, parent;
};

static void forget_ends(struct shape *shape)
{
    id_map_deinit(&shape->stacks);
    vec_deinit(&shape->ends);
}

static void deinit_shapes(void *slot)
{
    struct shape *shapes = slot;
    for (struct shape *shape = shapes; shape < shapes + SHAPES; shape++) {
        vec_each (branch, &shape->branches)
            free((char *)branch->name);
        vec_deinit(&shape->branches);
        map_deinit(&shape->children);
        forget_ends(shape);
    }
}

static const struct slot_type shapes_slot = {.size = SHAPES * sizeof(struct shape), .deinit = deinit_shapes};

static uint32_t child_of(struct shape *shape, uint32_t parent, const struct frame *frame)
{
    scoped_free char *name = frame->function ? templates_drop(frame->function, 0) : frame_describe(frame);
    uint64_t key = map_hash(map_hash(0, &parent, sizeof parent), name, strlen(name));
    uintptr_t index = (uintptr_t)map_get(&shape->children, key);
    if (!index) {
        map_put(&shape->children, key, (void *)(index = shape->branches.count));
        vec_push(&shape->branches, (struct branch){.name = xstrdup(name), .parent = parent});
    }
    return (uint32_t)index;
}

static uint32_t end_of(struct shape *shape, const struct snapshot *snapshot, struct call_tree_terms terms,
                       struct stack *stack)
{
    uint64_t hash = map_hash(0, &(uintptr_t){(uintptr_t)stack}, sizeof(uintptr_t));
    uint32_t known = id_map_get(&shape->stacks, hash);
    if (known)
        return shape->ends.items[known - 1];
    stack_borrow(stack);
    scoped_vec frame_path path = {0};
    stack_outline(stack,
                  (struct outline_terms){
                      .depth = snapshot->depth, .with_native = terms.with_native, .from_blamed = true},
                  &path);
    uint32_t end = path.count ? 0 : child_of(shape, 0, &(struct frame){.function = stack_location(stack)});
    for (size_t i = 0; i < path.count; i++)
        end = child_of(shape, end, path.items[terms.direction == TREE_CALLERS ? i : path.count - 1 - i]);
    vec_push(&shape->ends, end);
    id_map_put(&shape->stacks, hash, (uint32_t)shape->ends.count);
    return end;
}

static struct shape *shape_of(struct target *target, struct call_tree_terms terms)
{
    struct shape *shape =
        (struct shape *)target_slot(target, &shapes_slot) + terms.direction + (terms.with_native ? 2 : 0);
    if (!shape->branches.count)
        vec_push(&shape->branches, (struct branch){.name = xstrdup("all")});
    if (shape->blame_changes != blame_changes())
        forget_ends(shape);
    shape->blame_changes = blame_changes();
    return shape;
}

static bool counts(const struct site_stats *site)
{
    return !site->mapping && site->live_bytes > 0;
}

// One for each branch, or NULL if it was cancelled.
static struct sums *add_up(struct shape *shape, const struct snapshot *snapshot, struct call_tree_terms terms)
{
    const struct stats *stats = &snapshot->stats;
    scoped_vec VEC(struct sums) sums = {0};
    vec_push(&sums, (struct sums){0});
    vec_each (site, &stats->sites) {
        if (!progress_step("naming stacks", (uint64_t)(site - stats->sites.items), stats->sites.count))
            return NULL;
        if (!counts(site) || (terms.filter && !stack_matches(site->stack, terms.filter)))
            continue;
        uint32_t end = end_of(shape, snapshot, terms, site->stack);
        while (sums.count <= end)
            vec_push(&sums, (struct sums){0});
        sums.items[end].own_bytes += site->live_bytes;
    }
    while (sums.count < shape->branches.count)
        vec_push(&sums, (struct sums){0});
    for (uint32_t i = (uint32_t)sums.count; i-- > 0;) {
        struct sums *sum = &sums.items[i];
        sum->branch = i;
        sum->parent = shape->branches.items[i].parent;
        sum->total_bytes += sum->own_bytes;
        sums.items[sum->parent].total_bytes += i ? sum->total_bytes : 0;
        if (terms.direction == TREE_CALLERS) // there, a stack starts where it allocates
            sum->own_bytes = i && !sum->parent ? sum->total_bytes : 0;
    }
    return TAKE(sums.items);
}

static int compare_siblings(const void *left, const void *right)
{
    const struct sums *a = left, *b = right;
    return COMPARE(a->parent, b->parent) ?: COMPARE(b->total_bytes, a->total_bytes) ?: COMPARE(a->branch, b->branch);
}

struct flattening {
    const struct shape *shape;
    const struct sums *sums; // the root, and then siblings together
    size_t count;
    const uint32_t *first_child; // by branch: an index in `sums`, or 0
    struct call_tree *tree;
};

static void flatten(const struct flattening *work, const struct sums *sum, uint32_t parent, uint32_t depth)
{
    struct call_tree *tree = work->tree;
    uint32_t index = (uint32_t)tree->count++;
    tree->nodes[index] = (struct call_node){.name = work->shape->branches.items[sum->branch].name,
                                            .id = sum->branch,
                                            .parent = parent,
                                            .depth = depth,
                                            .total_bytes = sum->total_bytes,
                                            .own_bytes = sum->own_bytes};
    for (size_t i = work->first_child[sum->branch];
         i && i < work->count && work->sums[i].parent == sum->branch; i++)
        flatten(work, &work->sums[i], index, depth + 1);
    tree->nodes[index].size = (uint32_t)tree->count - index;
}

struct call_tree *call_tree_create(struct target *target, struct call_tree_terms terms)
{
    if (!target->snapshot.pid) // a sum, whose stacks go with their processes
        target_slot_clear(target, &shapes_slot);
    struct shape *shape = shape_of(target, terms);
    scoped_free struct sums *sums = add_up(shape, &target->snapshot, terms);
    if (!sums)
        return NULL;
    size_t count = 1;
    for (size_t i = 1; i < shape->branches.count; i++)
        if (sums[i].total_bytes)
            sums[count++] = sums[i];
    qsort(sums + 1, count - 1, sizeof *sums, compare_siblings);
    scoped_free uint32_t *first_child = xcalloc(shape->branches.count, sizeof *first_child);
    for (size_t i = count; i-- > 1;)
        first_child[sums[i].parent] = (uint32_t)i;
    struct call_tree *tree = xcalloc(1, sizeof *tree + count * sizeof *tree->nodes);
    flatten(
        &(struct flattening){
            .shape = shape, .sums = sums, .count = count, .first_child = first_child, .tree = tree},
        sums, 0, 0);
    return tree;
}

size_t call_tree_find(const struct call_tree *tree, uint32_t id)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->nodes[i].id == id)
            return i;
    return 0;
}
