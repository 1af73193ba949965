#include "allocators/radix.h"

#include "arch/cpu.h"

#define VARIABLES_MAX (4 * GIB)
#define SLOTS_MAX 2048   // in use in one root: enough for 2 TiB of heap
#define ENTRIES_TRIED 64 // in one node

struct slot {
    uint64_t address, value;
};

typedef VEC(struct slot) slot_list;

struct collection {
    slot_list *slots;
    uint64_t start, stride;
    size_t limit;
};

// A run of pages repeats its entry, and only the first of those can be for its own page.
static void collect_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    const struct collection *collection = context;
    slot_list *slots = collection->slots;
    for (size_t i = 0; i < count && slots->count < collection->limit; i++, address += WORD)
        if (words[i] && (address - collection->start) % collection->stride == 0 &&
            (!slots->count || slots->items[slots->count - 1].value != words[i]))
            vec_push(slots, (struct slot){address, words[i]});
}

static bool is_anonymous(const struct space *space, uint64_t address)
{
    const struct mapping *mapping = maps_find(&space->smaps.maps, address);
    return mapping && mapping->writable && !mapping->inode;
}

// The first few entries that are in use, of a node that may be none.
static void read_node(struct space *space, uint64_t node, unsigned bits, uint64_t stride, slot_list *slots)
{
    struct collection collection = {.slots = slots, .start = node, .stride = stride, .limit = ENTRIES_TRIED};
    uint64_t end = node + (stride << bits);
    if (node % WORD || !is_anonymous(space, node) || !is_anonymous(space, end - 1))
        return;
    for (uint64_t at = node; at < end && slots->count < ENTRIES_TRIED; at += 64 * KIB)
        space_scan(space, (struct range){at, MIN(at + 64 * KIB, end)}, collect_words, &collection);
}

static uint64_t index_in(uint64_t address, unsigned shift, unsigned bits)
{
    return address >> shift & ((1ULL << bits) - 1);
}

// An address that `leaf` maps, or 0 if it is no leaf.
static uint64_t address_in_leaf(struct space *space, const struct radix_shape *shape, uint64_t leaf)
{
    scoped_vec slot_list entries = {0};
    uint64_t stride = shape->entry_words * WORD;
    read_node(space, leaf, shape->leaf_bits, stride, &entries);
    vec_each (entry, &entries) {
        uint64_t start = shape->run_start(shape->context, space, entry->value);
        if (start &&
            index_in(start, shape->page_bits, shape->leaf_bits) == (entry->address - leaf) / stride &&
            maps_find(&space->smaps.maps, start))
            return start;
    }
    return 0;
}

// The same for what a slot of the root points at.
static uint64_t address_below(struct space *space, const struct radix_shape *shape, uint64_t node)
{
    if (!shape->middle_bits)
        return address_in_leaf(space, shape, node);
    scoped_vec slot_list leaves = {0};
    read_node(space, node, shape->middle_bits, WORD, &leaves);
    vec_each (leaf, &leaves) {
        uint64_t address = address_in_leaf(space, shape, leaf->value);
        if (address && index_in(address, shape->page_bits + shape->leaf_bits, shape->middle_bits) ==
                           (leaf->address - node) / WORD)
            return address;
        if (!is_anonymous(space, leaf->value))
            break;
    }
    return 0;
}

struct election {
    struct space *space;
    const struct radix_shape *shape;
    struct range variables;
    slot_list slots; // the variables that are not zero
    VEC(struct candidate {
        uint64_t root;
        int64_t votes;
    })
    candidates;
};

static unsigned root_shift(const struct radix_shape *shape)
{
    return shape->page_bits + shape->leaf_bits + shape->middle_bits;
}

static void vote(struct election *election, struct slot slot)
{
    const struct radix_shape *shape = election->shape;
    uint64_t address = address_below(election->space, shape, slot.value);
    uint64_t root = slot.address - (address >> root_shift(shape)) * WORD;
    if (!address || !range_holds(election->variables, root) ||
        election->variables.end - root < WORD << shape->root_bits)
        return;
    vec_each (candidate, &election->candidates) {
        if (candidate->root == root) {
            candidate->votes++;
            return;
        }
    }
    vec_push(&election->candidates, (struct candidate){root, 1});
}

// A root has slots for more addresses than a process has, so it ends in a long stretch of zeros. Only the
// variables shortly before such a stretch are tried, which keeps the search quick in a large program.
static void collect_votes(struct election *election)
{
    const slot_list *slots = &election->slots;
    uint64_t root_bytes = WORD << election->shape->root_bits;
    uint64_t used_bytes = MIN(root_bytes, (ADDRESS_LIMIT >> root_shift(election->shape)) * WORD);
    uint64_t next = election->variables.end, zeros = 0;
    for (size_t i = slots->count, left = 0; i-- > 0; next = slots->items[i].address) {
        if (next - slots->items[i].address > root_bytes - used_bytes) {
            zeros = slots->items[i].address;
            left = SLOTS_MAX;
        }
        if (left && zeros - slots->items[i].address < used_bytes) {
            left--;
            vote(election, slots->items[i]);
        }
    }
}

// A copy of a leaf's address gets a vote too, but the root that it stands for has other variables in it.
static uint64_t find_winner(const struct election *election)
{
    uint64_t winner = 0, root_bytes = WORD << election->shape->root_bits;
    int64_t best = INT64_MIN;
    vec_each (candidate, &election->candidates) {
        size_t in_use = vec_count_up_to(&election->slots, address, candidate->root + root_bytes - 1) -
                        vec_count_up_to(&election->slots, address, candidate->root - 1);
        int64_t score = 2 * candidate->votes - (int64_t)in_use;
        if (score > best) {
            best = score;
            winner = candidate->root;
        }
    }
    return winner;
}

uint64_t radix_find_root(struct space *space, const struct module *module, const struct radix_shape *shape)
{
    uint64_t root = 0;
    vec_each (segment, &module->segments) {
        if (root || segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) ||
            segment->p_memsz < WORD << shape->root_bits)
            continue;
        uint64_t start = round_down(module->bias + segment->p_vaddr, WORD);
        struct election election = {
            .space = space,
            .shape = shape,
            .variables = {start, start + round_up(MIN(segment->p_memsz, VARIABLES_MAX), WORD)}};
        struct collection collection = {.slots = &election.slots, .stride = WORD, .limit = 4 * MIB};
        space_scan(space, election.variables, collect_words, &collection);
        collect_votes(&election);
        root = find_winner(&election);
        vec_deinit(&election.slots);
        vec_deinit(&election.candidates);
    }
    return root;
}
