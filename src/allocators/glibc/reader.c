// glibc's heap, in the terms that all allocators share.
#include "allocators/glibc/reader.h"

#include "allocators/glibc/layout.h"
#include "arch/loads.h"

#define CODE_MAX (256 * MIB)
#define QUICK_MISSES_MAX 256
#define CODE_MARGIN (8 * KIB) // for malloc's first functions, which are handed the arena

// Where the module keeps its initialised variables. A damaged header may claim any size.
static struct range data_of(const struct module *module, const struct maps *maps)
{
    struct range data = {0};
    vec_each (segment, &module->segments) {
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            data = (struct range){data.start ?: start,
                                  start + glibc_mapped_bytes(maps, start, segment->p_filesz)};
    }
    return data;
}

static void list_areas(const struct glibc_heap *heap)
{
    heap->common->areas.count = 0;
    vec_each (segment, &heap->segments) // a heap that has shrunk keeps its old pages
        vec_push(&heap->common->areas,
                 (struct heap_area){.range = segment->range,
                                    .reserved_end = segment->arena ? segment->range.start + heap->heap_align
                                                                   : segment->range.end,
                                    .is_one_block = segment->kind == SEGMENT_MAPPED &&
                                                    !chunk_is_freed(segment, segment->first)});
}

// Nothing in a mapped chunk tells which copy of libc made it, so the first copy looks for them all.
static void hand_over_mapped(struct glibc_heap *heap, struct glibc_heap *first)
{
    first->mapped_bytes += heap->mapped_bytes;
    first->mapped_blocks += heap->mapped_blocks;
    heap->mapped_bytes = heap->mapped_blocks = 0;
}

// gnu_get_libc_version() returns a constant string. A stripped static program does not have it.
static void check_version(struct heap *common, struct space *space)
{
    uint64_t function = module_export(common->module, "gnu_get_libc_version"), text = 0;
    uint8_t code[2 * CODE_MATCH_BYTES];
    if (!function || !space_read(space, function, code, sizeof code))
        return;
    for (size_t i = 0; !text && i <= sizeof code - CODE_MATCH_BYTES; i++)
        text = instruction_address_taken(code + i, function + i);
    scoped_free char *version = text ? space_string(space, text, 16) : NULL;
    char *end = NULL;
    unsigned long major = version ? strtoul(version, &end, 10) : 0;
    unsigned long minor = major && *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    if (major && (major != 2 || minor < OLDEST_MINOR || minor > NEWEST_MINOR))
        snprintf(common->unknown_version, sizeof common->unknown_version, "glibc %lu.%lu", major, minor);
}

static bool locate(struct heap *common, struct space *space, struct error *err)
{
    struct glibc_heap *heap = common->state = xcalloc(1, sizeof *heap);
    heap->common = common;
    common->header_bytes = WORD;
    common->free_header_bytes = CHUNK_FREE_HEADER - WORD;
    common->handle_offset = CHUNK_HEADER;
    check_version(common, space);
    bool ok = glibc_find_arenas(heap, space, data_of(common->module, &space->smaps.maps), err);
    if (common->first_copy)
        hand_over_mapped(heap, common->first_copy->state);
    list_areas(heap);
    // An arena points at the headers of free chunks, which lie in the last word of the blocks before them.
    vec_push(&common->metadata, (struct range){heap->main_arena, heap->main_arena + arena_size(heap)});
    vec_push(&common->metadata, heap->params);
    return ok;
}

static void locate_large(struct heap *common, struct space *space)
{
    glibc_find_mapped(common->state, space, QUICK_MISSES_MAX);
    list_areas(common->state);
}

static void list_arenas(const struct glibc_heap *heap)
{
    vec_each (arena, &heap->arenas) {
        struct arena_stats *stats =
            vec_push(&heap->common->arenas,
                     (struct arena_stats){.name = "main",
                                          .size_bytes = arena->system_bytes,
                                          .free_bytes = arena->free_bytes,
                                          .cached_bytes = (int64_t)arena->cached_bytes,
                                          .top_bytes = (int64_t)arena->top_bytes,
                                          .largest_free_bytes = (int64_t)arena->largest_free_bytes,
                                          .used_blocks = (int64_t)arena->used_blocks,
                                          .free_blocks = (int64_t)arena->free_blocks});
        if (arena != heap->arenas.items) // the ring has the newest first, after the main arena
            snprintf(stats->name, sizeof stats->name, "%zu",
                     heap->arenas.count - (size_t)(arena - heap->arenas.items));
    }
    if (heap->mapped_bytes)
        vec_push(&heap->common->arenas,
                 (struct arena_stats){
                     .name = "mmap",
                     .size_bytes = heap->mapped_bytes,
                     .cached_bytes = (int64_t)heap->mapped_cached_bytes ?: UNKNOWN,
                     .top_bytes = UNKNOWN,
                     .largest_free_bytes = UNKNOWN,
                     .used_blocks = heap->common->unfound_bytes ? UNKNOWN : (int64_t)heap->mapped_blocks});
}

static bool walk(struct heap *common, struct space *space, struct walk_options options, struct error *err)
{
    struct glibc_heap *heap = common->state;
    if (!glibc_walk(heap, space, options, err))
        return false;
    list_areas(heap);
    list_arenas(heap);
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        if (heap->classes[i].used_blocks || heap->classes[i].free_blocks)
            vec_push(&common->classes, heap->classes[i])->limit_bytes = size_class_limit(i);
    return true;
}

static bool each_block(struct heap *common, struct space *space, block_visitor *visit, void *context)
{
    return glibc_each_block(common->state, space, visit, context);
}

static bool has_changed(const struct heap *common, const struct space *space)
{
    return glibc_has_changed(common->state, space);
}

static bool is_chunk_size(uint64_t word)
{
    return word >= CHUNK_MIN && word < PAGE_BYTES_MIN && word & PREVIOUS_IN_USE &&
           !(word & (IS_MAPPED | WORD));
}

// A mask moves a pointer by less than a large heap is long, but it nearly always leaves it unaligned. Before
// glibc 2.32 there is no mask, and a link passes for a pointer.
static bool is_fast_link(const struct glibc_heap *heap, uint64_t address, uint64_t word)
{
    uint64_t link = word ^ link_mask(address);
    return word % CHUNK_ALIGN && link % CHUNK_ALIGN == 0 && glibc_segment_at(heap, link);
}

static void sample_words(const struct heap *common, uint64_t address, const uint64_t *words, size_t count,
                         struct heap_sample *sample)
{
    const struct glibc_heap *heap = common->state;
    bool in_arena = glibc_segment_at(heap, address);
    for (size_t i = 0; i < count; i++, address += WORD) {
        if (in_arena && address % CHUNK_ALIGN && is_chunk_size(words[i])) {
            sample->blocks++;
            sample->free_links += i + 1 < count && is_fast_link(heap, address + WORD, words[i + 1]);
        } else if (!in_arena && (address & (heap->page_bytes - 1)) == WORD &&
                   (words[i] + mapped_tail_bytes(heap)) % heap->page_bytes == IS_MAPPED) {
            sample->large_blocks += words[i] > heap->page_bytes;
        }
    }
}

// Around the instructions that name the main arena.
static struct range find_code(const struct heap *common, struct space *space)
{
    const struct module *module = common->module;
    uint64_t main_arena = ((const struct glibc_heap *)common->state)->main_arena;
    struct range found = {0};
    vec_each (segment, &module->segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uint64_t start = module->bias + segment->p_vaddr;
        uint64_t size = glibc_mapped_bytes(&space->smaps.maps, start, MIN(segment->p_filesz, CODE_MAX));
        scoped_free uint8_t *code = xcalloc(size + CODE_MATCH_BYTES, 1);
        space_read(space, start, code, size);
        for (uint64_t i = 0; i < size; i++)
            if (instruction_address_taken(code + i, start + i) == main_arena)
                found = (struct range){found.start ?: start + i - CODE_MARGIN, start + i + KIB};
    }
    return found;
}

static void destroy(void *state)
{
    struct glibc_heap *heap = state;
    vec_deinit(&heap->arenas);
    vec_each (segment, &heap->segments)
        free(segment->freed);
    vec_deinit(&heap->segments);
    free(heap);
}

const struct heap_reader glibc_reader = {
    .locate = locate,
    .locate_large = locate_large,
    .walk = walk,
    .each_block = each_block,
    .has_changed = has_changed,
    .sample = sample_words,
    .code = find_code,
    .destroy = destroy,
};
