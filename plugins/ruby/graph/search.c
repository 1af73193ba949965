#include "ruby/graph/search.h"

#include "allocators/search.h"
#include "ruby/graph/nodes.h"
#include "ruby/graph/owners.h"

#define UNSIZED_STRUCTURE_BYTES 64 // what is searched of a structure whose block is not known

#define TRANSIENT_SLACK_BYTES (64 * KIB) // its block is larger by what aligning it leaves over

#define INTERNED USER_FLAG(17)
#define ENTRIES_TRIED 4

struct search {
    struct build *build;
    uint32_t node;
    enum search_mode mode;
    VEC(uint32_t) pending; // blocks
};

// The VM's table of interned strings, such as the keys of hashes, does not keep them alive.
static bool is_string_table(struct build *build, struct range block)
{
    if (range_bytes(block) < ST_TABLE_BYTES || range_bytes(block) > ST_TABLE_BYTES + 2 * WORD)
        return false;
    struct cursor entry = cursor_on_st_table(&build->reader, block.start);
    int tried = 0;
    for (; tried < ENTRIES_TRIED && cursor_next(&entry); tried++)
        if (entry.key != entry.value ||
            (ruby_word(&build->reader, entry.key) & (INTERNED | T_MASK)) != (INTERNED | T_STRING))
            return false;
    return tried == ENTRIES_TRIED;
}

static bool is_transient_heap(const struct build *build, struct range block)
{
    return build->reader.layout->has_transient_heap &&
           range_bytes(block) - TRANSIENT_HEAP_BYTES < TRANSIENT_SLACK_BYTES;
}

static bool claim(struct build *build, uint32_t node, uint32_t block)
{
    struct range range = blocks_range(build->blocks, block);
    if (is_string_table(build, range) || is_transient_heap(build, range))
        owners_hide(build, range.start);
    return owners_claim_searched(build, node, block);
}

void search_reserve(struct build *build, uint32_t node, uint64_t address)
{
    uint32_t block = owners_block_from(build, address);
    if (block != NO_BLOCK)
        claim(build, node, block);
}

// A stale pointer may have led another node to a block first, so an edge to that node keeps the block alive.
static void follow_pointer(struct search *search, uint64_t word)
{
    struct build *build = search->build;
    uint32_t block = owners_block_from(build, word);
    if (block == NO_BLOCK)
        return;
    if (owners_is_claimed(build, block)) {
        uint32_t owner = owners_searcher(build, block);
        if (owner != NO_NODE && search->mode != SEARCH_SIZE_ONLY && !graph_variable(&build->graph, owner))
            graph_add_edge(&build->graph, search->node, owner, EDGE_WEAK);
        return;
    }
    if (!claim(build, search->node, block))
        return;
    uintptr_t guessed = (uintptr_t)map_get(&build->guessed, search->node) + blocks_size(build->blocks, block);
    map_put(&build->guessed, search->node, (void *)guessed);
    vec_push(&search->pending, block);
}

static void search_words(void *context, __attribute__((unused)) uint64_t address, const uint64_t *words,
                         size_t count)
{
    struct search *search = context;
    struct build *build = search->build;
    for (size_t i = 0; i < count; i++) {
        if (search->mode == SEARCH_SIZE_ONLY ||
            !nodes_refer_to_word(build, search->node, words[i], search->mode == SEARCH_WEAK ? EDGE_WEAK : 0))
            follow_pointer(search, words[i]);
    }
}

// Most blocks are small, and lie near others that the cache has.
static void search_block(struct search *search, struct range range)
{
    struct ruby_reader *reader = &search->build->reader;
    uint64_t words[PAGE_BYTES_MIN / WORD], count = range_bytes(range) / WORD;
    reader->words_left -= MIN(count, reader->words_left);
    if (!reader->words_left)
        return;
    if (count > COUNT_OF(words)) {
        space_scan(&reader->space, range, search_words, search);
    } else {
        space_read(&reader->space, range.start, words, count * WORD);
        search_words(search, range.start, words, count);
    }
}

static void search_pending(struct search *search)
{
    search->mode = MAX(search->mode, SEARCH_WEAK);
    while (search->pending.count)
        search_block(search,
                     blocks_range(search->build->blocks, search->pending.items[--search->pending.count]));
    vec_deinit(&search->pending);
}

static void search_now(struct build *build, uint32_t node, struct range range, enum search_mode mode)
{
    struct search search = {.build = build, .node = node, .mode = mode};
    search_block(&search, range);
    search_pending(&search);
}

void search_range(struct build *build, uint32_t node, struct range range, enum search_mode mode)
{
    if (range.start % WORD || range.start >= range.end)
        return;
    if (mode != SEARCH_SIZE_ONLY)
        search_now(build, node, range, mode);
    else if (build->blocks)
        vec_push(&build->unsized, (struct owned_range){range, node});
}

void search_for_sizes(struct build *build)
{
    vec_each (owned, &build->unsized)
        search_now(build, owned->node, owned->range, SEARCH_SIZE_ONLY);
    vec_deinit(&build->unsized);
}

void search_module(struct build *build, uint32_t node, const struct module *module)
{
    struct search search = {.build = build, .node = node, .mode = SEARCH_WEAK};
    search_variables(&build->reader.space, module, search_words, &search);
    search_pending(&search);
}

void search_structure(struct build *build, uint32_t node, uint64_t address, enum search_mode mode)
{
    uint32_t block = owners_block_from(build, address);
    if (block != NO_BLOCK) {
        owners_claim_searched(build, node, block);
        if (owners_searcher(build, block) != NO_NODE)
            search_range(build, node, blocks_range(build->blocks, block), mode);
    } else if (address && mode != SEARCH_SIZE_ONLY) {
        search_range(build, node, (struct range){address, address + UNSIZED_STRUCTURE_BYTES}, SEARCH_WEAK);
    }
}
