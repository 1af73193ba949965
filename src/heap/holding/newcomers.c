#include "heap/holding/newcomers.h"

#include "base/progress.h"
#include "graph/bits.h"

#define GROWTH_BYTES GIB
#define LOOSE_MIN 65536
#define LOOSE_SHARE 8 // of the blocks

void loose_pointers_init(struct loose_pointers *loose, struct blocks *blocks)
{
    loose->limit = LOOSE_MIN + blocks_count(blocks) / LOOSE_SHARE;
    if (!blocks_count(blocks))
        return;
    // Below 4 GiB there is only the data segment, which grows upwards; lower addresses look like numbers.
    blocks->bounds.start -= blocks->bounds.start > 4 * GIB + GROWTH_BYTES ? GROWTH_BYTES : 0;
    blocks->bounds.end = MIN(ADDRESS_LIMIT - 1, blocks->bounds.end + GROWTH_BYTES);
    blocks->gap = range_bytes(blocks->gap) > 2 * GROWTH_BYTES
                      ? (struct range){blocks->gap.start + GROWTH_BYTES, blocks->gap.end - GROWTH_BYTES}
                      : (struct range){0};
}

void loose_pointers_place(struct loose_pointers *loose, const struct blocks *blocks,
                          const struct fields *fields)
{
    vec_each (pointer, &loose->list) {
        uint32_t whole = pointer->node == NO_NODE ? blocks_find(blocks, pointer->where) : pointer->node;
        pointer->node = fields_find(fields, pointer->where, whole);
    }
}

static void forget_walk(struct newcomers *newcomers)
{
    kinds_deinit(&newcomers->kinds);
    heap_scan_deinit(&newcomers->scan);
    vec_deinit(&newcomers->blocks);
    newcomers->kinds = (struct kinds){0};
    newcomers->scan = (struct heap_scan){0};
}

void newcomers_deinit(struct newcomers *newcomers)
{
    forget_walk(newcomers);
    vec_deinit(&newcomers->loose.list);
    free(newcomers->stayed);
    map_deinit(&newcomers->nodes);
    vec_deinit(&newcomers->unread);
}

struct sorting {
    struct newcomers *newcomers;
    uint64_t *stayed;
};

static bool has_stayed(const struct newcomers *newcomers, uint32_t block)
{
    return block != NO_BLOCK && (!newcomers->stayed || bit_is_set(newcomers->stayed, block));
}

static void sort_out_block(void *context, struct range block)
{
    struct sorting *sorting = context;
    const struct blocks *blocks = sorting->newcomers->graph->blocks;
    uint32_t known = blocks_find(blocks, block.start);
    if (has_stayed(sorting->newcomers, known) && blocks_address(blocks, known) == block.start)
        bit_set(sorting->stayed, known);
    else
        vec_push(&sorting->newcomers->blocks, block);
}

static void hold_freed(struct newcomers *newcomers, const uint64_t *stayed)
{
    struct graph *graph = newcomers->graph;
    struct variable root = {.name = FREED_NAME, .described = true, .library = true};
    newcomers->freed = newcomers->freed ?: graph_add_root(graph, root, RANK_UNSEEN) + 1;
    for (uint32_t block = 0; block < graph->block_count; block++)
        if (has_stayed(newcomers, block) && !bit_is_set(stayed, block))
            graph_add_edge(graph, newcomers->freed - 1, block, 0);
}

static bool walk_again(struct newcomers *newcomers, const struct heap_scan *first)
{
    struct heap_scan *scan = &newcomers->scan;
    forget_walk(newcomers);
    vec_each (member, &first->members)
        if (heap_member_was_read(member))
            heap_set_add(&scan->members, &member->allocator, true);
    scoped_free uint64_t *stayed = bits_create(newcomers->graph->block_count);
    if (!heap_scan_run(scan, first->live.modules, &(struct heap_scan_options){0}, ERROR_LOGGED) ||
        !heap_set_each_block(&scan->members, scan->space, sort_out_block,
                             &(struct sorting){newcomers, stayed}))
        return false;
    if (!*scan->heap.tear)
        hold_freed(newcomers, stayed);
    free(newcomers->stayed);
    newcomers->stayed = TAKE(stayed);
    vec_sort(&newcomers->blocks, range_compare);
    kinds_init(&newcomers->kinds, scan);
    return true;
}

static uint32_t node_of(const struct newcomers *newcomers, struct range block)
{
    return (uint32_t)((uintptr_t)map_get(&newcomers->nodes, block.start) - 1);
}

uint32_t newcomers_find(const struct newcomers *newcomers, uint64_t address)
{
    const struct range *block = range_find(&newcomers->blocks, address);
    uint32_t old = block ? NO_BLOCK : blocks_find(newcomers->graph->blocks, address);
    return block ? node_of(newcomers, *block) : old == NO_BLOCK ? NO_NODE : old;
}

static void add_node(struct newcomers *newcomers, struct range block)
{
    struct graph *graph = newcomers->graph;
    uint32_t type = graph_add_type(graph, kinds_of(&newcomers->kinds, block)->name, 0);
    uint32_t node = graph_add_object(graph, block.start, range_bytes(block), type);
    if (node == NO_NODE)
        return;
    map_put(&newcomers->nodes, block.start, (void *)(node + 1UL));
    vec_push(&newcomers->unread, block);
}

static void link_pointer(struct newcomers *newcomers, struct loose_pointer pointer)
{
    struct graph *graph = newcomers->graph;
    const struct range *block = range_find(&newcomers->blocks, pointer.address);
    if (block && node_of(newcomers, *block) == NO_NODE)
        add_node(newcomers, *block);
    uint32_t to = newcomers_find(newcomers, pointer.address);
    if (to != NO_NODE)
        graph_add_edge(graph, pointer.node, to, pointer.address == graph_id(graph, to) ? 0 : EDGE_WEAK);
    else if (range_holds(graph->blocks->bounds, pointer.address))
        loose_pointers_add(&newcomers->loose, pointer);
}

typedef VEC(uint64_t) address_list;

static void keep_pointers(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    (void)address;
    for (size_t i = 0; i < count; i++)
        if (untagged(words[i]) >= PAGE_BYTES_MIN && words[i] % WORD == 0)
            vec_push((address_list *)context, untagged(words[i]));
}

// In pieces, since naming a block moves the window that a scan reads through.
static void read_newcomer(struct newcomers *newcomers, struct range block)
{
    uint32_t node = node_of(newcomers, block);
    scoped_vec address_list addresses = {0};
    for (uint64_t at = block.start; at < block.end && !progress_cancelled(); at += MIB) {
        addresses.count = 0;
        space_scan(newcomers->scan.space, (struct range){at, MIN(block.end, at + MIB)}, keep_pointers,
                   &addresses);
        vec_each (address, &addresses)
            link_pointer(newcomers, (struct loose_pointer){.address = *address, .node = node});
    }
}

bool newcomers_add(struct newcomers *newcomers, const struct heap_scan *first)
{
    if (!walk_again(newcomers, first))
        return false;
    struct loose_pointers waiting = newcomers->loose;
    newcomers->loose = (struct loose_pointers){.limit = waiting.limit};
    vec_each (pointer, &waiting.list)
        link_pointer(newcomers, *pointer);
    vec_deinit(&waiting.list);
    while (newcomers->unread.count)
        read_newcomer(newcomers, newcomers->unread.items[--newcomers->unread.count]);
    newcomers->saw_change |= newcomers->blocks.count > 0;
    return true;
}
