// A program's real pointers come in patterns: most blocks of one type point at blocks of another. Stale ones
// scatter over many pairs of types. So a pointer is doubted if a far more usual one leads to the same block.
// That is held only against blocks that are one of a crowd, which is where most stale words are; the one
// pointer from a server to the head of its list is rare too.
#include "heap/holding/stale.h"

#include <sys/param.h>

#define TYPES 512U // more are folded together
#define FAR_MORE 4 // in powers of two
#define CROWD 64
#define USUAL_BITS 2 // a pattern that fewer of a type's blocks have than this fraction counts for less

struct pattern {
    uint32_t count, last_target;
};

// Of the pointers to a block. A level rises by one as a pattern gets twice as usual; 0 is for no pointer.
struct levels {
    uint8_t to_start, to_middle : 7;
    bool in_crowd : 1;
};

struct survey {
    struct graph *graph;
    const uint16_t *types;
    struct pattern *patterns;
    struct levels *best; // by block
    uint32_t blocks_of[TYPES];
};

static inline struct pattern *pattern_of(const struct survey *survey, uint32_t block, uint32_t link)
{
    size_t pair = survey->types[block] % TYPES * TYPES + survey->types[edge_target(link)] % TYPES;
    return &survey->patterns[2 * pair + !!(link & EDGE_WEAK)];
}

static inline int bits_in(uint32_t number)
{
    return 32 - __builtin_clz(number);
}

static inline uint8_t level_of(const struct survey *survey, uint32_t node, uint32_t link)
{
    if (node >= survey->graph->block_count)
        return 1;
    int bits = bits_in(pattern_of(survey, node, link)->count);
    int rarity = bits_in(survey->blocks_of[survey->types[node] % TYPES]) - bits - USUAL_BITS;
    return (uint8_t)MAX(bits - MAX(rarity, 0), 1);
}

// Many pointers back to one owner are no pattern of owning.
static void count_patterns(struct survey *survey)
{
    for (uint32_t block = 0, blocks = survey->graph->block_count; block < blocks; block++) {
        survey->blocks_of[survey->types[block] % TYPES]++;
        graph_each_edge (edge, survey->graph, block) {
            if (edge_target(*edge) >= blocks)
                continue;
            struct pattern *pattern = pattern_of(survey, block, *edge);
            pattern->count += pattern->last_target != edge_target(*edge) + 1;
            pattern->last_target = edge_target(*edge) + 1;
        }
    }
}

static void find_best(const struct survey *survey)
{
    for (uint32_t node = 0; node < graph_count(survey->graph); node++) {
        graph_each_edge (edge, survey->graph, node) {
            if (edge_target(*edge) >= survey->graph->block_count)
                continue;
            struct levels *best = &survey->best[edge_target(*edge)];
            uint8_t level = level_of(survey, node, *edge);
            if (*edge & EDGE_WEAK)
                best->to_middle = MAX(best->to_middle, level) & 127;
            else
                best->to_start = MAX(best->to_start, level);
            best->in_crowd |=
                node < survey->graph->block_count && pattern_of(survey, node, *edge)->count >= CROWD;
        }
    }
}

static bool is_doubtful(const struct survey *survey, uint32_t node, uint32_t link)
{
    struct levels best = survey->best[edge_target(link)];
    int level = level_of(survey, node, link);
    if (link & EDGE_WEAK && best.to_start && best.to_start + FAR_MORE >= level)
        return true;
    return node < survey->graph->block_count && survey->best[node].in_crowd &&
           MAX(best.to_start, best.to_middle) > level + FAR_MORE;
}

void stale_pointers_mark(struct graph *graph, const uint16_t *types)
{
    scoped_free struct pattern *patterns = xcalloc(2UL * TYPES * TYPES, sizeof *patterns);
    scoped_free struct levels *best = large_table_create(graph->block_count * sizeof *best);
    struct survey survey = {.graph = graph, .types = types, .patterns = patterns, .best = best};
    count_patterns(&survey);
    find_best(&survey);
    for (uint32_t node = 0; node < graph_count(graph); node++)
        graph_each_edge (edge, graph, node)
            if (edge_target(*edge) < graph->block_count)
                *edge = (*edge & ~EDGE_WEAK) | (is_doubtful(&survey, node, *edge) ? EDGE_WEAK : 0);
}
