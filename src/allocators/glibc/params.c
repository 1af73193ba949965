// Finding malloc's parameters, `mp_`, which have no symbol in a stripped file.
#include "allocators/glibc/layout.h"
#include "base/page.h"

#define CACHE_BINS_MAX 128
#define CACHE_BYTES_MAX (16 * MIB)
#define DEFAULT_CACHE_BINS 64
#define DEFAULT_MAPPED_MAX 65536 // M_MMAP_MAX
#define DEFAULT_ARENA_TEST 8     // M_ARENA_TEST

// The end of `mp_`, whose start differs between versions.
struct raw_params {
    uint64_t arena_test; // before glibc 2.35; since then the size of the huge pages that malloc uses, or 0
    // The count of mapped chunks and its limit are at 1 and 2 since glibc 2.35, and before that at 2 and 3.
    uint32_t numbers[6];
    uint64_t mapped_bytes, max_mapped_bytes;
    // Since glibc 2.24, `sbrk_base` and then, since 2.26, the caches' limits. Before, a zero and `sbrk_base`.
    uint64_t rest[3];
};

struct params {
    uint64_t sbrk_base, mapped_chunks;
    bool has_caches, has_a_default;
};

static bool decode(const struct glibc_heap *heap, const struct raw_params *raw, struct params *params)
{
    uint64_t cache_bins = raw->rest[1], cache_max_bytes = raw->rest[2];
    bool new_limit = raw->numbers[2] == DEFAULT_MAPPED_MAX;
    bool old_limit = raw->numbers[3] == DEFAULT_MAPPED_MAX && !raw->numbers[1];
    bool is_old = old_limit || (heap->layout == ARENA_FAST_HEADS && raw->arena_test == DEFAULT_ARENA_TEST);
    *params =
        (struct params){.sbrk_base = raw->rest[0],
                        .mapped_chunks = raw->numbers[is_old ? 2 : 1],
                        .has_caches = cache_bins - 1 < CACHE_BINS_MAX && cache_max_bytes < CACHE_BYTES_MAX};
    params->has_a_default =
        new_limit || old_limit || (cache_bins == DEFAULT_CACHE_BINS && cache_max_bytes - KIB <= CHUNK_MIN);
    if (heap->layout == ARENA_FAST_HEADS && !params->has_caches && !raw->rest[0] && raw->rest[1] >= MIB)
        params->sbrk_base = raw->rest[1];
    return (raw->mapped_bytes | raw->max_mapped_bytes) % (mapped_tail_bytes(heap) ?: page_bytes()) == 0 &&
           (params->has_caches || is_old);
}

static uint64_t heap_align(const struct raw_params *raw)
{
    uint64_t huge_page = raw->arena_test;
    return huge_page >= MIB && huge_page <= HEAP_ALIGN && !(huge_page & (huge_page - 1))
               ? HUGE_PAGES_A_HEAP * huge_page
               : HEAP_ALIGN;
}

// A contiguous main arena runs from `sbrk_base` to the end of a page, with the top in it. Any other tells
// nothing about `mp_`, which is then known by a setting that was left at its default.
static bool fits_arena(const struct params *params, const struct malloc_state *state, bool contiguous)
{
    uint64_t end = params->sbrk_base + state->system_bytes;
    return contiguous ? params->sbrk_base <= state->top && state->top < end && end % page_bytes() == 0
                      : params->has_a_default && !params->sbrk_base == !state->system_bytes;
}

bool glibc_find_params(struct glibc_heap *heap, const struct glibc_data *data,
                       const struct malloc_state *state, bool contiguous, uint64_t *first_start)
{
    for (size_t offset = 0; offset + sizeof(struct raw_params) <= data->size; offset += WORD) {
        const struct raw_params *raw = (const struct raw_params *)(data->words + offset / WORD);
        struct params params;
        if (!decode(heap, raw, &params) || !fits_arena(&params, state, contiguous))
            continue;
        uint64_t rest = data->start + offset + offsetof(struct raw_params, rest);
        heap->params = (struct range){rest, rest + (params.sbrk_base == raw->rest[0] ? 1 : 2) * WORD};
        heap->mapped_bytes = raw->mapped_bytes;
        heap->mapped_blocks = params.mapped_chunks;
        heap->has_caches = params.has_caches;
        heap->heap_align = heap_align(raw);
        *first_start = params.sbrk_base;
        return true;
    }
    return false;
}
