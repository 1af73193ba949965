// The radix tree from pages to the descriptors of extents.
#include "allocators/jemalloc/layout.h"

#include "allocators/radix.h"
#include "arch/cpu.h"

#define DESCRIPTOR_ALIGN 64
#define DESCRIPTOR_ADDRESS WORD // the offset of e_addr

// The other bits of an entry repeat what the descriptor says.
static uint64_t descriptor_of(uint64_t entry)
{
    return round_down(entry & (ADDRESS_LIMIT - 1), DESCRIPTOR_ALIGN);
}

static uint64_t extent_start(void *context, struct space *space, uint64_t entry)
{
    const struct radix_shape *shape = context;
    return round_down(space_word(space, descriptor_of(entry) + DESCRIPTOR_ADDRESS), 1UL << shape->page_bits);
}

// The shape follows the width of an address on the machine that built jemalloc, 48 or 57 bits, and its page.
static const struct radix_shape shapes[] = {
    {.root_bits = 18, .leaf_bits = 18, .page_bits = 12, .entry_words = 1},
    {.root_bits = 15, .middle_bits = 15, .leaf_bits = 15, .page_bits = 12, .entry_words = 2},
    {.root_bits = 16, .leaf_bits = 16, .page_bits = 16, .entry_words = 1},
    {.root_bits = 17, .leaf_bits = 17, .page_bits = 14, .entry_words = 1},
};

bool jemalloc_find_tree(struct jemalloc_heap *heap, struct space *space, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(shapes) && heap->bases.count && !heap->root; i++) {
        struct radix_shape shape = *(heap->shape = &shapes[i]);
        shape.run_start = extent_start;
        shape.context = &shape;
        heap->root = radix_find_root(space, heap->common->module, &shape);
    }
    if (!heap->root)
        return error_set(err, "this jemalloc has an unknown layout: its page map was not found");
    jemalloc_set_page(heap, 1UL << heap->shape->page_bits);
    return true;
}

struct traversal {
    const struct jemalloc_heap *heap;
    struct space *space;
    descriptor_visitor *visit;
    void *context;
    struct map nodes;   // those that were seen, so that a damaged tree is no larger than its memory
    uint64_t leaf, key; // the present leaf, and the first address that it maps
    uint64_t descriptor;
    struct range pages; // that were found for `descriptor` so far
    bool ended;
};

static void visit_pending(struct traversal *walk)
{
    if (walk->descriptor && !walk->ended)
        walk->ended = !walk->visit(walk->context, walk->pages, walk->descriptor);
}

static void read_entries(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct traversal *walk = context;
    size_t stride = walk->heap->shape->entry_words, first = (address - walk->leaf) / WORD;
    for (size_t i = first % stride; i < count && !walk->ended; i += stride) {
        uint64_t descriptor = descriptor_of(words[i]);
        if (!descriptor)
            continue;
        uint64_t page = walk->key + (first + i) / stride * walk->heap->page_bytes;
        if (descriptor != walk->descriptor) {
            visit_pending(walk);
            walk->descriptor = descriptor;
            walk->pages.start = page;
        }
        walk->pages.end = page + walk->heap->page_bytes;
    }
}

static bool is_new_node(struct traversal *walk, uint64_t node)
{
    if (node % WORD || !range_find(&walk->heap->bases, node) || map_get(&walk->nodes, node))
        return false;
    map_put(&walk->nodes, node, walk);
    return true;
}

static bool read_leaf(struct traversal *walk, uint64_t leaf, uint64_t key)
{
    const struct radix_shape *shape = walk->heap->shape;
    walk->leaf = leaf;
    walk->key = key;
    struct range entries = {leaf, leaf + (shape->entry_words * WORD << shape->leaf_bits)};
    return space_scan(walk->space, entries, read_entries, walk);
}

struct child {
    uint64_t node, index;
};

struct children {
    uint64_t parent;
    VEC(struct child) list;
};

static void collect_children(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct children *children = context;
    for (size_t i = 0; i < count; i++)
        if (words[i])
            vec_push(&children->list, (struct child){words[i], (address - children->parent) / WORD + i});
}

// `node` has `slots` children, each of which maps 1 << `shift` bytes, from `key` on.
static bool read_node(struct traversal *walk, uint64_t node, uint64_t slots, unsigned shift, uint64_t key)
{
    const struct radix_shape *shape = walk->heap->shape;
    unsigned leaf_shift = shape->page_bits + shape->leaf_bits;
    struct children children = {.parent = node};
    bool ok = space_scan(walk->space, (struct range){node, node + slots * WORD}, collect_children, &children);
    vec_each (child, &children.list) {
        uint64_t start = key + (child->index << shift);
        if (!ok || walk->ended)
            break;
        if (!is_new_node(walk, child->node))
            walk->ended = !walk->visit(walk->context, (struct range){start, start}, 0);
        else if (shift == leaf_shift)
            ok = read_leaf(walk, child->node, start);
        else
            ok = read_node(walk, child->node, 1UL << shape->middle_bits, leaf_shift, start);
    }
    vec_deinit(&children.list);
    return ok;
}

bool jemalloc_each_descriptor(const struct jemalloc_heap *heap, struct space *space,
                              descriptor_visitor *visit, void *context)
{
    const struct radix_shape *shape = heap->shape;
    struct traversal walk = {.heap = heap, .space = space, .visit = visit, .context = context};
    unsigned shift = shape->page_bits + shape->leaf_bits + shape->middle_bits;
    bool ok = read_node(&walk, heap->root, ADDRESS_LIMIT >> shift, shift, 0);
    visit_pending(&walk);
    map_deinit(&walk.nodes);
    return ok;
}
