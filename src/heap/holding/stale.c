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
#define CROWD 64
#define USUAL_BITS 2 // a pattern counts for less if under a quarter of the blocks of its size have it

// A level rises by one as a pattern gets twice as usual. 0 is for no pointer.
struct pattern {
    uint32_t count, last_target;
    uint8_t source_class, level;
};

struct levels {
    uint8_t to_start, to_middle;
};

struct judging {
    struct graph *graph;
    VEC(struct pattern) patterns; // the first is that of variables
    uint32_t *numbers;            // the pattern of each edge between blocks
    struct levels *best;          // of the pointers to each block
    uint64_t *in_crowd;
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

// Turns each offset into the number of its pattern. Many pointers back to one owner count as one.
static void find_patterns(struct judging *judging, const uint8_t *classes)
{
    SCOPED(map_deinit) struct map by_key = {0};
    uint32_t blocks_of[UINT8_MAX + 1] = {0}, *number = judging->numbers;
    vec_push(&judging->patterns, (struct pattern){.level = 1});
    for (uint32_t block = 0, blocks = judging->graph->block_count; block < blocks; block++) {
        blocks_of[classes[block]]++;
        graph_each_edge (edge, judging->graph, block) {
            uint32_t target = edge_target(*edge);
            if (target >= blocks)
                continue;
            uint64_t key = (uint64_t)(classes[block] <= STRUCTURE_WORDS ? *number : 0) << 32 |
                           (*edge & EDGE_WEAK) | (uint64_t)classes[block] << 8 | classes[target];
            *number = (uint32_t)(uintptr_t)map_get(&by_key, key);
            if (!*number) {
                map_put(&by_key, key, (void *)(uintptr_t)(*number = (uint32_t)judging->patterns.count));
                vec_push(&judging->patterns,
                         (struct pattern){.source_class = classes[block], .last_target = NO_NODE});
            }
            struct pattern *pattern = &judging->patterns.items[*number++];
            pattern->count += pattern->last_target != target;
            pattern->last_target = target;
        }
    }
    for (size_t i = 1; i < judging->patterns.count; i++) {
        struct pattern *pattern = &judging->patterns.items[i];
        int rarity = bits_in(blocks_of[pattern->source_class]) - bits_in(pattern->count) - USUAL_BITS;
        pattern->level = (uint8_t)MAX(bits_in(pattern->count) - MAX(rarity, 0), 1);
    }
}

static inline void note_best(struct judging *judging, uint32_t link, const struct pattern *pattern)
{
    struct levels *best = &judging->best[edge_target(link)];
    uint8_t *level = link & EDGE_WEAK ? &best->to_middle : &best->to_start;
    *level = MAX(*level, pattern->level);
    if (pattern->count >= CROWD)
        bit_set(judging->in_crowd, edge_target(link));
}

static inline bool is_doubtful(const struct judging *judging, uint32_t node, uint32_t link, int level)
{
    struct levels best = judging->best[edge_target(link)];
    if (link & EDGE_WEAK && best.to_start && best.to_start + FAR_MORE >= level)
        return true;
    return bit_is_set(judging->in_crowd, node) && MAX(best.to_start, best.to_middle) > level + FAR_MORE;
}

// First to find the best pointer to each block, and then to hold the others against it.
static void go_through_edges(struct judging *judging, bool judge)
{
    const uint32_t *number = judging->numbers, blocks = judging->graph->block_count;
    for (uint32_t node = 0; node < graph_count(judging->graph); node++) {
        graph_each_edge (edge, judging->graph, node) {
            if (edge_target(*edge) >= blocks)
                continue;
            const struct pattern *pattern = &judging->patterns.items[node < blocks ? *number++ : 0];
            if (judge)
                *edge = (*edge & ~EDGE_WEAK) |
                        (is_doubtful(judging, node, *edge, pattern->level) ? EDGE_WEAK : 0);
            else
                note_best(judging, *edge, pattern);
        }
    }
}

void stale_pointers_mark(struct stale_survey *survey, struct graph *graph)
{
    scoped_free struct levels *best = large_table_create(graph->block_count * sizeof *best);
    scoped_free uint64_t *in_crowd = bits_create(graph_count(graph));
    struct judging judging = {
        .graph = graph, .numbers = survey->offsets.items, .best = best, .in_crowd = in_crowd};
    find_patterns(&judging, survey->classes.items);
    go_through_edges(&judging, false);
    go_through_edges(&judging, true);
    vec_deinit(&judging.patterns);
}
