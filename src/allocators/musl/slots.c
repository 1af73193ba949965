// Walking the slots of every group. A slot's header tells where in it the block starts, and what was asked
// for.
#include "allocators/musl/layout.h"

#define NESTING_MAX 8
#define OFFSET_WRAP (MUSL_UNIT << 16) // a header's offset has 16 bits

// The top three bits of a header's tag. Lower values are the number of spare bytes after the block.
enum spare {
    SPARE_IN_FOOTER = 5,
    SPARE_GROUP = 6, // the slot holds a group
    SPARE_MOVED = 7, // the block starts further on, or has been freed
};

#define TAG_MOVED (SPARE_MOVED << 5)
#define TAG_FREED 0xff

// The word before a block.
struct header {
    uint32_t footer; // of the slot before; or the offset, if that is long
    uint8_t has_long_offset, tag;
    uint16_t offset;
};

struct pass {
    struct heap *common;
    struct space *space;
    const struct group *next, *end; // the groups that are still to be visited
    bool tolerant;
    struct arena_stats *arena; // NULL unless this pass counts
    struct blocks *blocks;     // or NULL
    block_visitor *visit;      // or NULL
    void *context;
    struct error *err;
};

static inline struct header header_before(struct space *space, uint64_t address)
{
    struct header header;
    __builtin_memcpy(&header, space_stream(space, address - WORD), sizeof header);
    return header;
}

// True if the pass is to go on.
static bool contradiction(const struct pass *pass, const char *what, uint64_t address)
{
    if (pass->tolerant && *pass->common->tear)
        return true;
    error_again(pass->err, "%s at %#lx", what, address);
    return !pass->arena || heap_tolerate(pass->common, pass->tolerant, pass->err);
}

static bool is_header_of(struct header header, const struct group *group, unsigned index, uint64_t block)
{
    uint64_t offset = header.has_long_offset ? header.footer : header.offset;
    return (header.tag & 31) == index && group->range.start + (offset + 1) * MUSL_UNIT == block;
}

// Gives where the block starts, and its header.
static uint64_t follow_offset(struct space *space, const struct group *group, unsigned index,
                              struct range slot, struct header *header)
{
    uint64_t block = slot.start + header->offset * MUSL_UNIT;
    // Only a block that is aligned to more than OFFSET_WRAP can be further on than the offset says.
    for (; block <= slot.end; block += OFFSET_WRAP) {
        *header = header_before(space, block);
        if (header->tag == TAG_FREED || is_header_of(*header, group, index, block) || block % OFFSET_WRAP ||
            !maps_find(&space->smaps.maps, block))
            return block;
    }
    *header = (struct header){.tag = TAG_MOVED};
    return slot.start;
}

static void add_block(const struct pass *pass, uint64_t start, uint64_t requested)
{
    uint64_t bytes = round_up(MAX(requested, 1), WORD);
    if (pass->blocks) // rounding up can take it to the next block, but what was asked for never does
        (bytes == requested ? blocks_add_padded : blocks_add)(pass->blocks, start, bytes);
    if (pass->visit)
        pass->visit(pass->context, (struct range){start, start + bytes});
}

static bool walk_group(struct pass *pass, unsigned depth);

// Groups that were freed while we read may be listed for slots that hold something else.
static bool skip_groups_before(struct pass *pass, uint64_t address)
{
    for (; pass->next < pass->end && pass->next->range.start < address; pass->next++)
        if (!contradiction(pass, "no slot holds the group", pass->next->range.start))
            return false;
    return true;
}

static bool walk_nested(struct pass *pass, struct range room, unsigned depth)
{
    if (!skip_groups_before(pass, room.start))
        return false;
    if (depth == NESTING_MAX || pass->next == pass->end || pass->next->range.start != room.start ||
        pass->next->range.end > room.end + SLOT_HEADER)
        return contradiction(pass, "nothing describes the group", room.start);
    return walk_group(pass, depth + 1);
}

// `slot` leaves out the next one's header.
static inline bool walk_slot(struct pass *pass, const struct group *group, unsigned index, struct range slot,
                             unsigned depth, struct block_counts *counts)
{
    struct header header = header_before(pass->space, slot.start);
    uint64_t block =
        header.tag == TAG_MOVED ? follow_offset(pass->space, group, index, slot, &header) : slot.start;
    if (header.tag == TAG_FREED) { // free() marks the header first, and the group later
        counts->free++;
        return true;
    }
    uint64_t spare = header.tag >> 5;
    if (!is_header_of(header, group, index, block) || spare == SPARE_MOVED)
        return contradiction(pass, "a block has a wrong header", block);
    if (spare == SPARE_GROUP)
        return walk_nested(pass, (struct range){block, slot.end}, depth);
    bool has_footer = spare == SPARE_IN_FOOTER;
    if (has_footer)
        spare = header_before(pass->space, slot.end + SLOT_HEADER).footer;
    if (spare > slot.end - block || (has_footer && spare < SPARE_IN_FOOTER))
        return contradiction(pass, "a block has a wrong size", block);
    counts->used++;
    add_block(pass, block, slot.end - block - spare);
    return true;
}

static bool walk_group(struct pass *pass, unsigned depth)
{
    const struct group *group = pass->next++;
    uint64_t stride = group_stride(group), first = group->range.start + MUSL_UNIT;
    if (*space_stream(pass->space, group->range.start) != group->meta)
        return contradiction(pass, "a group has a wrong header", group->range.start);
    if (stride > OFFSET_WRAP && !maps_find(&pass->space->smaps.maps, group->range.end - 1))
        return contradiction(pass, "a block ends in no mapping", first);
    struct block_counts counts = {
        .block_bytes = group->is_mapped && group->slots == 1 ? range_bytes(group->range) : stride,
        .free = group->slots - (uint64_t)__builtin_popcount(group->in_use)};
    for (uint32_t left = group->in_use; left; left &= left - 1) {
        unsigned index = (unsigned)__builtin_ctz(left);
        uint64_t start = first + index * stride;
        if (!walk_slot(pass, group, index, (struct range){start, start + stride - SLOT_HEADER}, depth,
                       &counts))
            return false;
    }
    if (pass->arena && counts.used + counts.free)
        heap_count(pass->common, pass->arena, counts);
    return true;
}

static bool walk_groups(struct pass *pass, const char *activity)
{
    const struct musl_heap *heap = pass->common->state;
    if (!heap->groups.count)
        return true;
    pass->next = heap->groups.items;
    pass->end = pass->next + heap->groups.count;
    for (size_t steps = 0; pass->next < pass->end; steps++) {
        const struct group *group = pass->next;
        if (steps % 64 == 0 &&
            !scan_step(activity, (uint64_t)(group - heap->groups.items), heap->groups.count))
            return error_cancelled(pass->err);
        if (!walk_group(pass, 0) || !skip_groups_before(pass, group->range.end))
            return false;
    }
    return true;
}

bool musl_walk(struct heap *common, struct space *space, struct walk_options options, struct error *err)
{
    const struct musl_heap *heap = common->state;
    if (heap->fault.kind != ERROR_NONE) {
        *err = heap->fault;
        if (!heap_tolerate(common, options.tolerant, err))
            return false;
    }
    if (!heap->groups.count)
        return true;
    struct pass pass = {.common = common,
                        .space = space,
                        .tolerant = options.tolerant,
                        .arena = heap_arena(common, "musl"),
                        .blocks = options.keep_blocks ? &common->blocks : NULL,
                        .err = err};
    if (!walk_groups(&pass, "walking the heap"))
        return false;
    // What is in no slot counts as free.
    uint64_t used_bytes = pass.arena->size_bytes - pass.arena->free_bytes;
    pass.arena->size_bytes = 0;
    vec_each (area, &common->areas)
        pass.arena->size_bytes += range_bytes(area->range);
    pass.arena->free_bytes = pass.arena->size_bytes - used_bytes;
    blocks_index(&common->blocks);
    return true;
}

bool musl_each_block(struct heap *common, struct space *space, block_visitor *visit, void *context)
{
    struct pass pass = {.common = common,
                        .space = space,
                        .tolerant = true,
                        .visit = visit,
                        .context = context,
                        .err = ERROR_LOGGED};
    return walk_groups(&pass, "reading blocks");
}
