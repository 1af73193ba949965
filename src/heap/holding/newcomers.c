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

void newcomers_deinit(struct newcomers *newcomers)
{
    kinds_deinit(&newcomers->kinds);
    heap_scan_deinit(&newcomers->scan);
    free(newcomers->stayed);
    free(newcomers->nodes);
    vec_deinit(&newcomers->blocks);
    vec_deinit(&newcomers->unread);
}

static void sort_out_block(void *context, struct range block)
{
    struct newcomers *newcomers = context;
    uint32_t known = blocks_find(newcomers->graph->blocks, block.start);
    if (known != NO_BLOCK && blocks_address(newcomers->graph->blocks, known) == block.start)
        bit_set(newcomers->stayed, known);
    else
        vec_push(&newcomers->blocks, block);
}

static bool walk_again(struct newcomers *newcomers, const struct heap_scan *first)
{
    struct heap_scan *scan = &newcomers->scan;
    vec_each (member, &first->members)
        if (heap_member_was_read(member))
            heap_set_add(&scan->members, &member->allocator, true);
    newcomers->stayed = bits_create(newcomers->graph->block_count);
    if (!heap_scan_run(scan, first->live.modules, &(struct heap_scan_options){0}, ERROR_LOGGED) ||
        !heap_set_each_block(&scan->members, scan->space, sort_out_block, newcomers))
        return false;
    vec_sort(&newcomers->blocks, range_compare);
    newcomers->nodes = xcalloc(newcomers->blocks.count, sizeof *newcomers->nodes);
    kinds_init(&newcomers->kinds, scan);
    return true;
}

// Returns whether `address` is in a new block.
static bool link_to_newcomer(struct newcomers *newcomers, uint32_t from, uint64_t address)
{
    const struct range *block = range_find(&newcomers->blocks, address);
    if (!block)
        return false;
    size_t index = (size_t)(block - newcomers->blocks.items);
    struct graph *graph = newcomers->graph;
    if (!newcomers->nodes[index]) {
        uint32_t type = graph_add_type(graph, kinds_of(&newcomers->kinds, *block)->name, 0);
        newcomers->nodes[index] = graph_add_object(graph, block->start, range_bytes(*block), type);
        vec_push(&newcomers->unread, index);
    }
    graph_add_edge(graph, from, newcomers->nodes[index], address == block->start ? 0 : EDGE_WEAK);
    return true;
}

void newcomers_link(struct newcomers *newcomers, uint32_t from, uint64_t address)
{
    const struct blocks *blocks = newcomers->graph->blocks;
    uint32_t block = link_to_newcomer(newcomers, from, address) ? NO_BLOCK : blocks_find(blocks, address);
    if (block != NO_BLOCK)
        graph_add_edge(newcomers->graph, from, block,
                       address == blocks_address(blocks, block) ? 0 : EDGE_WEAK);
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
static void read_newcomer(struct newcomers *newcomers, size_t index)
{
    struct range block = newcomers->blocks.items[index];
    scoped_vec address_list addresses = {0};
    for (uint64_t at = block.start; at < block.end && !progress_cancelled(); at += MIB) {
        addresses.count = 0;
        space_scan(newcomers->scan.space, (struct range){at, MIN(block.end, at + MIB)}, keep_pointers,
                   &addresses);
        vec_each (address, &addresses)
            newcomers_link(newcomers, newcomers->nodes[index], *address);
    }
}

void newcomers_read(struct newcomers *newcomers)
{
    while (newcomers->unread.count)
        read_newcomer(newcomers, newcomers->unread.items[--newcomers->unread.count]);
}

static void hold_freed(const struct newcomers *newcomers)
{
    struct graph *graph = newcomers->graph;
    uint32_t root = graph_add_root(
        graph, (struct variable){.name = FREED_NAME, .described = true, .library = true}, RANK_UNSEEN);
    for (uint32_t block = 0; block < graph->block_count; block++)
        if (!bit_is_set(newcomers->stayed, block))
            graph_add_edge(graph, root, block, 0);
}

bool newcomers_add(struct newcomers *newcomers, struct heap_scan *scan, const struct loose_pointers *loose)
{
    if (!walk_again(newcomers, scan))
        return false;
    vec_each (pointer, &loose->list)
        link_to_newcomer(newcomers, pointer->node, pointer->address);
    newcomers_read(newcomers);
    if (!*newcomers->scan.heap.tear)
        hold_freed(newcomers);
    newcomers->saw_change = newcomers->blocks.count > 0;
    return true;
}
