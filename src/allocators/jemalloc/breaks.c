// As it starts, jemalloc saves the program break in two variables, and a block can come to lie there. By
// their values they cannot be told from a program's pointers to an aligned block, so the code that sets them
// decides.
#include "allocators/functions.h"
#include "allocators/jemalloc/layout.h"
#include "arch/references.h"
#include "corefile/core.h"

#include <string.h>

#define APART_MAX (3 * WORD)
#define ANCHOR_BYTES 64 // code may reach the variables from the address of one that is this near
#define PAIRS_MAX 16
#define FUNCTION_BYTES_MAX (64 * KIB)
#define CALLEE_BYTES 64   // within these, sbrk() reads the break, and a PLT entry its slot
#define REFERENCES_MAX 24 // from the call to the second variable, with the most in unoptimised code

struct pair {
    uint64_t first, second; // their addresses
};

struct search {
    struct space *space;
    struct module *module;
    const struct blocks *blocks;
    VEC(struct pair) pairs;
};

// The mapping that `word` may be, or have been, the end of. The core of a stripped static program does not
// tell which one is below the break.
static const struct mapping *below_break(const struct space *space, uint64_t word)
{
    const struct mapping *mapping = maps_find(&space->smaps.maps, word - 1);
    return mapping && (strcmp(mapping->path, "[heap]") == 0 || (!*mapping->path && core_of(space->memory)))
               ? mapping
               : NULL;
}

// glibc leaves the break at the end of a page. No block comes to lie at one from before glibc's start.
static bool may_be_break(const struct space *space, uint64_t word)
{
    return word && word % PAGE_BYTES_MIN == 0 && below_break(space, word);
}

// The two differ once jemalloc has moved the break itself.
static void note_pairs(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct search *search = context;
    for (size_t i = 0; i < count && search->pairs.count < PAIRS_MAX; i++, address += WORD) {
        if (!may_be_break(search->space, words[i]))
            continue;
        for (uint64_t at = address + WORD; at <= address + APART_MAX; at += WORD) {
            uint64_t other = space_word(search->space, at);
            if (may_be_break(search->space, other) && (blocks_find(search->blocks, words[i]) != NO_BLOCK ||
                                                       blocks_find(search->blocks, other) != NO_BLOCK))
                vec_push(&search->pairs, (struct pair){address, at});
        }
    }
}

static void read_references(struct space *space, struct range code, reference_list *references)
{
    scoped_free uint8_t *bytes = xmalloc(range_bytes(code));
    space_read(space, code.start, bytes, range_bytes(code));
    references_list(bytes, code, references);
}

static bool is_slot_of_sbrk(struct space *space, uint64_t address)
{
    uint64_t function = space_word(space, address);
    struct module *module = modules_at(space->modules, function);
    return module && module_export(module, "sbrk") == function;
}

static bool holds_break(struct space *space, uint64_t address)
{
    uint64_t word = space_word(space, address);
    const struct mapping *mapping = below_break(space, word);
    return mapping && mapping->end - word < space->page_bytes;
}

// Unoptimised code calls it through a wrapper, of which `wrappers` are followed.
static bool calls_sbrk(const struct search *search, struct reference call, unsigned wrappers)
{
    if (call.kind != REFERENCE_CALL)
        return is_slot_of_sbrk(search->space, call.address);
    scoped_vec reference_list callee = {0};
    read_references(search->space, (struct range){call.address, call.address + CALLEE_BYTES}, &callee);
    vec_each (reference, &callee)
        if ((reference == callee.items && is_slot_of_sbrk(search->space, reference->address)) ||
            holds_break(search->space, reference->address))
            return true;
    return call.address == module_lookup(search->module, "sbrk") ||
           (wrappers && callee.count && calls_sbrk(search, *callee.items, wrappers - 1));
}

// The index of the first reference after `call` by which the code can write to `variable`, or 0.
static size_t find_store(const reference_list *references, size_t call, uint64_t variable)
{
    for (size_t i = call + 1; i < MIN(references->count, call + 1 + REFERENCES_MAX); i++)
        if (references->items[i].kind != REFERENCE_WORD && references->items[i].address == variable)
            return i;
    return 0;
}

static bool has_between(const reference_list *references, size_t after, size_t before,
                        enum reference_kind kind)
{
    for (size_t i = after + 1; i < before; i++)
        if (references->items[i].kind == kind)
            return true;
    return false;
}

// The result goes straight to one variable, and then to the other. Where atomic stores are calls, those come
// in between, and the first variable is read again just before the second is named.
static bool is_set_after(const reference_list *references, size_t call, struct pair pair)
{
    size_t low = find_store(references, call, pair.first), high = find_store(references, call, pair.second);
    size_t first = MIN(low, high), second = MAX(low, high);
    if (!first || has_between(references, call, first, REFERENCE_CALL))
        return false;
    return !has_between(references, first, second, REFERENCE_CALL) ||
           references->items[second - 1].address == references->items[first].address;
}

static void add_pair(struct pair pair, range_list *stale)
{
    vec_push(stale, (struct range){pair.first, pair.first + WORD});
    vec_push(stale, (struct range){pair.second, pair.second + WORD});
}

static void add_set_by(const struct search *search, struct range function, range_list *stale)
{
    scoped_vec reference_list references = {0};
    function.end = MIN(function.end, function.start + FUNCTION_BYTES_MAX);
    read_references(search->space, function, &references);
    for (size_t i = 0; i < references.count; i++) {
        vec_each (pair, &search->pairs) {
            if (is_set_after(&references, i, *pair) && calls_sbrk(search, references.items[i], 1))
                add_pair(*pair, stale);
        }
    }
}

// Few processes have such a pair, and only for those is the code searched.
void jemalloc_list_breaks(const struct jemalloc_heap *heap, struct space *space, const struct blocks *blocks,
                          range_list *stale)
{
    struct search search = {.space = space, .module = heap->common->module, .blocks = blocks};
    scoped_vec range_list variables = {0};
    scoped_vec range_list functions = {0};
    space_scan(space, jemalloc_nearby_variables(heap), note_pairs, &search);
    vec_each (pair, &search.pairs) {
        if (jemalloc_has_own_library(heap))
            add_pair(*pair, stale);
        else
            vec_push(&variables, (struct range){pair->first - ANCHOR_BYTES, pair->second + WORD});
    }
    if (variables.count)
        functions_find(space, search.module, &variables, &functions);
    vec_each (function, &functions)
        add_set_by(&search, *function, stale);
    vec_deinit(&search.pairs);
}
