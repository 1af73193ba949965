// A program's real pointers come in patterns: most blocks of one size point, from one offset, at blocks of
// one other size. Stale pointers are rare in theirs. So a pointer is doubted if a far more usual one leads to
// the same block. That is held only against a block that is one of a crowd, which is where most stale words
// are; the one pointer from a server to the head of its list is rare too.
#include "heap/holding/stale.h"

#include "graph/bits.h"

#include <sys/param.h>

#define EXACT_WORDS 128 // a larger size counts by its power of two
#define TEXT_CLASS UINT8_MAX
#define STRUCTURE_WORDS 32 // a larger block may be an array, in which an offset says nothing
#define FAR_MORE 4         // levels
#define SPARE_WORDS 2
#define CROWD 64
#define USUAL_BITS 2 // a pattern counts for less if under a quarter of the blocks of its size have it

// A level rises by one as a pattern gets twice as usual. 0 is for no pointer.
struct pattern {
    struct shape {
        uint32_t offset;
        uint8_t source_class, target_class;
        uint16_t to_middle;
    } shape;
    uint32_t count, last_target;
    uint8_t level;
};

struct levels {
    uint8_t to_start, to_middle;
};

struct judging {
    struct graph *graph;
    VEC(struct pattern) patterns;   // the first is that of variables
    uint32_t *numbers;              // the pattern of each edge between blocks
    struct levels *best;            // of the pointers to each block
    uint64_t *in_crowd, *contested; // the latter has the targets of the pointers that could be doubted
    struct map by_shape;
    uint32_t blocks_of[UINT8_MAX + 1]; // each class
    int top_level;
};

void stale_note_block(struct stale_survey *survey, uint64_t size, bool is_text)
{
    uint64_t words = size / WORD;
    if (!survey->classes.items) {
        large_table_reserve(&survey->classes);
        large_table_reserve(&survey->offsets);
    }
    vec_push(&survey->classes, is_text                ? TEXT_CLASS
                               : words <= EXACT_WORDS ? (uint8_t)words
                                                      : (uint8_t)(EXACT_WORDS + 64 - __builtin_clzl(words)));
}

void stale_survey_deinit(struct stale_survey *survey)
{
    vec_deinit(&survey->classes);
    vec_deinit(&survey->offsets);
}

static int bits_in(uint32_t number)
{
    return 32 - __builtin_clz(number);
}

static uint64_t key_of(struct shape shape)
{
    return (uint64_t)shape.offset << 32 | (uint64_t)shape.to_middle << 16 |
           (uint64_t)shape.source_class << 8 | shape.target_class;
}

static uint32_t number_of(const struct judging *judging, struct shape shape)
{
    return (uint32_t)(uintptr_t)map_get(&judging->by_shape, key_of(shape));
}

// Turns each offset into the number of its pattern. Many pointers back to one owner count as one.
static void find_patterns(struct judging *judging, const uint8_t *classes)
{
    uint32_t *number = judging->numbers;
    vec_push(&judging->patterns, (struct pattern){.level = 1});
    for (uint32_t block = 0, blocks = judging->graph->block_count; block < blocks; block++) {
        judging->blocks_of[classes[block]]++;
        graph_each_edge (edge, judging->graph, block) {
            uint32_t target = edge_target(*edge);
            if (target >= blocks)
                continue;
            struct shape shape = {classes[block] <= STRUCTURE_WORDS ? *number : 0, classes[block],
                                  classes[target], !!(*edge & EDGE_WEAK)};
            if (!(*number = number_of(judging, shape))) {
                *number = (uint32_t)judging->patterns.count;
                map_put(&judging->by_shape, key_of(shape), (void *)judging->patterns.count);
                vec_push(&judging->patterns, (struct pattern){.shape = shape, .last_target = NO_NODE});
            }
            struct pattern *pattern = &judging->patterns.items[*number++];
            pattern->count += pattern->last_target != target;
            pattern->last_target = target;
        }
    }
}

static int own_level(const struct judging *judging, struct shape shape)
{
    uint32_t count = judging->patterns.items[number_of(judging, shape)].count;
    if (!count)
        return 0;
    int rarity = bits_in(judging->blocks_of[shape.source_class]) - bits_in(count) - USUAL_BITS;
    return MAX(bits_in(count) - MAX(rarity, 0), 1);
}

// malloc may hand out a block that is one step larger than its like.
static void find_levels(struct judging *judging)
{
    for (size_t i = 1; i < judging->patterns.count; i++) {
        struct pattern *pattern = &judging->patterns.items[i];
        struct shape smaller = pattern->shape;
        if (smaller.source_class > SPARE_WORDS && smaller.source_class <= STRUCTURE_WORDS)
            smaller.source_class -= SPARE_WORDS;
        pattern->level = (uint8_t)MAX(own_level(judging, pattern->shape), own_level(judging, smaller));
        judging->top_level = MAX(judging->top_level, pattern->level);
    }
}

enum pass {
    FIND_CONTESTED,
    FIND_BEST,
    JUDGE
};

static inline bool is_doubtful(const struct judging *judging, uint32_t node, uint32_t link, int level)
{
    struct levels best = judging->best[edge_target(link)];
    if (link & EDGE_WEAK && best.to_start && best.to_start + FAR_MORE >= level)
        return true;
    return bit_is_set(judging->in_crowd, node) && MAX(best.to_start, best.to_middle) > level + FAR_MORE;
}

static inline void look_at(struct judging *judging, enum pass pass, uint32_t node, uint32_t *edge,
                           const struct pattern *pattern)
{
    uint32_t target = edge_target(*edge);
    bool suspect = *edge & EDGE_WEAK || pattern->level + FAR_MORE < judging->top_level;
    if (pass == FIND_CONTESTED) {
        if (suspect)
            bit_set(judging->contested, target);
        if (pattern->count >= CROWD)
            bit_set(judging->in_crowd, target);
    } else if (pass == FIND_BEST && bit_is_set(judging->contested, target)) {
        uint8_t *level =
            *edge & EDGE_WEAK ? &judging->best[target].to_middle : &judging->best[target].to_start;
        *level = MAX(*level, pattern->level);
    } else if (pass == JUDGE && suspect) {
        *edge = (*edge & ~EDGE_WEAK) | (is_doubtful(judging, node, *edge, pattern->level) ? EDGE_WEAK : 0);
    }
}

static void go_through_edges(struct judging *judging, enum pass pass)
{
    const uint32_t *number = judging->numbers, blocks = judging->graph->block_count;
    for (uint32_t node = 0; node < graph_count(judging->graph); node++)
        graph_each_edge (edge, judging->graph, node)
            if (edge_target(*edge) < blocks)
                look_at(judging, pass, node, edge, &judging->patterns.items[node < blocks ? *number++ : 0]);
}

void stale_pointers_mark(struct stale_survey *survey, struct graph *graph)
{
    scoped_free struct levels *best = large_table_create(graph->block_count * sizeof *best);
    scoped_free uint64_t *in_crowd = bits_create(graph_count(graph)),
                         *contested = bits_create(graph->block_count);
    struct judging judging = {.graph = graph,
                              .numbers = survey->offsets.items,
                              .best = best,
                              .in_crowd = in_crowd,
                              .contested = contested};
    find_patterns(&judging, survey->classes.items);
    find_levels(&judging);
    for (enum pass pass = FIND_CONTESTED; pass <= JUDGE; pass++)
        go_through_edges(&judging, pass);
    map_deinit(&judging.by_shape);
    vec_deinit(&judging.patterns);
}
