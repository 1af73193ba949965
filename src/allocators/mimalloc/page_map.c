// mimalloc 3. The page map has two levels, and leads from a slice to the descriptor of its page. The module's
// variables point at the map and at the arenas.
#include "allocators/mimalloc/arena.h"
#include "allocators/mimalloc/survey.h"
#include "allocators/search.h"

#define SUBMAP_SLICES 8192UL
#define SUBMAP_BYTES (SUBMAP_SLICES * WORD)
#define TOP_BYTES_MIN (2 * MIB) // for addresses of 47 bits
#define TOP_BYTES_MAX (4 * MIB)
#define TOPS_MAX 64
#define SUBMAPS_MAX 16384 // which cover 8 TiB
#define MAP_HEADER_WORDS_MAX 16
#define THREAD_ID_MIN 16 // below are flags, and the marks of pages that no thread owns
#define THREAD_FLAGS 3
#define THREAD_METADATA 8 // 3.6 keeps its threads' state in pages with this mark

#define EARLY_PAGE                                                                      \
    .lists = {8, 24, 32}, .used = 16, .capacity = 18, .reserved = 20, .block_size = 40, \
    .block_size_width = 8, .start = 48

static const struct page_layout layouts[] = {
    {EARLY_PAGE, .bytes = 120, .start_rule = START_POINTER, .owner = 64, .memid = 96}, // 3.0 and 3.1
    {EARLY_PAGE, .bytes = 120, .start_rule = START_POINTER, .owner = 56, .memid = 96}, // 3.2 and 3.3
    {EARLY_PAGE, .bytes = 112, .start_rule = START_WORDS, .owner = 56, .memid = 88},   // 3.4
    // 3.6
    {.bytes = 128,
     .lists = {16, 24, 64},
     .used = 40,
     .capacity = 56,
     .reserved = 58,
     .block_size = 32,
     .block_size_width = 8,
     .start_rule = START_BYTES,
     .start = 48,
     .owner = 72,
     .thread = 8,
     .memid = 104},
};

// An entry of the page map that is not NULL, and differs from the one before it.
struct entry {
    uint64_t address; // of the first slice that it is for
    uint64_t value;
};

typedef VEC(struct entry) entry_list;

struct search {
    struct space *space;
    const struct module *module;
    range_list tops;          // what may be the first level of the page map
    VEC(struct arena) arenas; // by address
    entry_list slices;
    struct survey survey;
    uint64_t mapped_to; // the end of the last page that has a mapping of its own
};

// The submap for address 0 directly follows the first level, which is a power of two long. In 3.6 a header
// before that level adds a page.
static void try_page_map(struct search *search, uint64_t map)
{
    for (uint64_t top = map; top <= map + MAP_HEADER_WORDS_MAX * WORD; top += WORD) {
        uint64_t bytes = space_word(search->space, top) - round_up(top, PAGE_BYTES_MIN);
        if (bytes >= TOP_BYTES_MIN && bytes <= TOP_BYTES_MAX && !(bytes & (bytes - 1)) &&
            search->tops.count < TOPS_MAX)
            vec_push(&search->tops, (struct range){top, top + bytes});
    }
}

static bool overlaps_arena(const struct search *search, struct range range)
{
    vec_each (arena, &search->arenas)
        if (arena->range.start < range.end && range.start < arena->range.end)
            return true;
    return false;
}

static void try_arena(struct search *search, uint64_t header)
{
    struct arena arena;
    if (range_find(&search->arenas, header) || !arena_read(&arena, search->space, header) ||
        !region_is_mapped(search->space, arena.range) || overlaps_arena(search, arena.range))
        return;
    vec_push(&search->arenas, arena);
    vec_sort(&search->arenas, range_compare);
}

static void try_variables(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    (void)address;
    struct search *search = context;
    for (const uint64_t *word = words; word < words + count; word++) {
        const struct mapping *mapping =
            !*word || *word % PAGE_BYTES_MIN ? NULL : maps_find(&search->space->smaps.maps, *word);
        if (!mapping || !mapping->writable)
            continue;
        try_arena(search, *word);
        try_page_map(search, *word);
    }
}

struct level {
    uint64_t table, first_address, entry_span;
    entry_list *entries;
};

static void add_entries(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    const struct level *level = context;
    uint64_t first = (address - level->table) / WORD;
    for (size_t i = 0; i < count; i++)
        if (words[i] && (!i || words[i] != words[i - 1]))
            vec_push(level->entries,
                     (struct entry){level->first_address + (first + i) * level->entry_span, words[i]});
}

// False if `top` holds anything but pointers to submaps.
static bool list_submaps(struct space *space, struct range top, entry_list *submaps)
{
    // The submap for address 0 is only there for free(NULL), and may be cut short.
    space_scan(space, (struct range){top.start + WORD, top.end}, add_entries,
               &(struct level){top.start, 0, SUBMAP_SLICES * SLICE_BYTES, submaps});
    vec_each (submap, submaps)
        if (submap->value % PAGE_BYTES_MIN || submap->value >= ADDRESS_LIMIT)
            return false;
    return submaps->count <= SUBMAPS_MAX;
}

// A program's own header of a buffer can look like an empty map, so the fullest candidate is taken.
static bool read_page_map(struct search *search, range_list *metadata)
{
    scoped_vec entry_list submaps = {0};
    const struct range *chosen = NULL;
    vec_each (top, &search->tops) {
        scoped_vec entry_list found = {0};
        if (list_submaps(search->space, *top, &found) && (!chosen || found.count > submaps.count)) {
            entry_list fewer = submaps;
            submaps = found;
            found = fewer;
            chosen = top;
        }
    }
    if (!chosen)
        return false;
    vec_push(metadata, *chosen);
    vec_each (submap, &submaps)
        space_scan(
            search->space, *vec_push(metadata, (struct range){submap->value, submap->value + SUBMAP_BYTES}),
            add_entries, &(struct level){submap->value, submap->address, SLICE_BYTES, &search->slices});
    return true;
}

// A memid is an arena with a slice's index and a count, or else the start and size of a mapping.
static struct range range_of_page(const struct page_descriptor *descriptor, unsigned memid,
                                  const struct arena *arena)
{
    uint64_t origin = page_field(descriptor, memid, WORD), size = page_field(descriptor, memid + WORD, WORD);
    if (!arena)
        return (struct range){origin, origin + size};
    uint64_t start = arena->range.start + (uint32_t)size * SLICE_BYTES,
             end = start + (size >> 32) * SLICE_BYTES;
    return origin == arena->header && end <= arena->range.end ? (struct range){start, end}
                                                              : (struct range){0};
}

static bool decode(const struct search *search, const struct entry *slice, const struct arena *arena,
                   struct page *page)
{
    const struct page_layout *layout = search->survey.layout;
    struct page_descriptor descriptor = page_descriptor_read(search->space, layout, slice->value);
    uint64_t thread = page_field(&descriptor, layout->thread, WORD);
    *page = (struct page){.range = range_of_page(&descriptor, layout->memid, arena)};
    if (!range_holds(page->range, slice->address) || (arena && page->range.start != slice->address) ||
        !page_decode(page, layout, &descriptor))
        return false;
    if ((thread & ~(uint64_t)THREAD_FLAGS) == THREAD_METADATA)
        page->capacity = 0;
    // The main thread's heap is a variable of the module.
    page->collected =
        thread >= THREAD_ID_MIN && modules_at(search->space->modules, page->owner) == search->module;
    return thread < THREAD_ID_MIN || !page->capacity || page->owner >= SLICE_BYTES;
}

// Until 3.4 the threads' state is kept in slices that start with a link and their own memid.
static bool is_metadata(struct space *space, const struct arena *arena, uint64_t slice)
{
    return space_word(space, slice + WORD) == arena->header &&
           space_number(space, slice + 2 * WORD, sizeof(uint32_t)) ==
               (slice - arena->range.start) / SLICE_BYTES;
}

// 3.0 leaves the entries of a freed page in the map, so an entry counts only if its slice is in use.
static bool find_arena_page(struct search *search, const struct entry *slice, const struct arena *arena,
                            struct page *page)
{
    if (slice->address < arena->range.start + arena->header_slices * SLICE_BYTES ||
        arena_bit(arena, search->space, arena->free_bits, slice->address))
        return false;
    if (decode(search, slice, arena, page))
        return true;
    if (!is_metadata(search->space, arena, slice->address))
        survey_add_fault(&search->survey, slice->value);
    return false;
}

// Here an entry that 3.0 has left may lead anywhere, so one that makes no sense is no fault.
static bool find_mapped_page(struct search *search, const struct entry *slice, struct page *page)
{
    if (!decode(search, slice, NULL, page) || !page->capacity || !range_holds(page->range, slice->value) ||
        !region_is_mapped(search->space, page->range) || overlaps_arena(search, page->range) ||
        page->range.start < search->mapped_to)
        return false;
    search->mapped_to = page->range.end;
    vec_push(&search->survey.regions, (struct region){.range = page->range, .is_huge = page->reserved == 1});
    return true;
}

static void add_pages(struct search *search)
{
    struct survey *survey = &search->survey;
    struct page page, last = {0};
    vec_each (slice, &search->slices) {
        const struct arena *arena = range_find(&search->arenas, slice->address);
        bool is_covered = slice->address < last.range.end;
        // While its slices are being purged or handed out, a freed page looks like an empty one.
        if (is_covered && (last.used || !arena || slice->value == last.descriptor))
            continue;
        if (survey_is_hopeless(survey))
            return;
        bool found = is_covered ? decode(search, slice, arena, &page) && page.used
                     : arena    ? find_arena_page(search, slice, arena, &page)
                                : find_mapped_page(search, slice, &page);
        if (!found)
            continue;
        survey->pages.count -= is_covered && last.capacity;
        last = page;
        if (page.capacity)
            vec_push(&survey->pages, page);
    }
}

// No variable points at the arenas of a further subprocess, but their pages do.
static void find_other_arenas(struct search *search)
{
    vec_each (slice, &search->slices)
        for (size_t i = 0; i < COUNT_OF(layouts) && !range_find(&search->arenas, slice->address); i++)
            try_arena(search, space_word(search->space, slice->value + layouts[i].memid));
}

static void add_arenas(const struct search *search, struct survey *survey)
{
    vec_each (arena, &search->arenas) {
        vec_push(&survey->regions, (struct region){.range = arena->range});
        for (uint64_t at = arena->range.start; at < arena->range.end; at += SLICE_BYTES) {
            if (!arena_bit(arena, search->space, arena->free_bits, at))
                continue;
            bool awaits_purge = arena_bit(arena, search->space, arena->purge_bits, at);
            survey_add_free_slice(survey, at, awaits_purge, awaits_purge);
        }
    }
    vec_sort(&survey->regions, range_compare);
}

static void try_layouts(struct search *search, struct survey *best)
{
    find_other_arenas(search);
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        search->survey = (struct survey){.layout = &layouts[i]};
        search->mapped_to = 0;
        add_pages(search);
        if (survey_keep_better(best, &search->survey))
            break;
    }
    add_arenas(search, best);
    // Entries with neither an arena nor a page to explain them are of another layout.
    if (search->slices.count && !best->regions.count)
        survey_add_fault(best, search->slices.items->value);
}

bool page_map_survey(struct survey *best, struct space *space, const struct module *module,
                     range_list *metadata)
{
    struct search search = {.space = space, .module = module};
    search_variables(space, module, try_variables, &search);
    bool found = read_page_map(&search, metadata);
    if (found)
        try_layouts(&search, best);
    vec_deinit(&search.tops);
    vec_deinit(&search.arenas);
    vec_deinit(&search.slices);
    return found;
}
