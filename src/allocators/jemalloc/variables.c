// What jemalloc's variables tell before any extent is read: its size classes, and where its base blocks are.
#include "allocators/jemalloc/layout.h"

#include "arch/cpu.h"

#include <string.h>

#define CACHE_LINE 64
#define VARIABLES_MIN (256 * KIB) // the smallest root of the tree
#define SMALL_PAGES 4             // blocks that are smaller than this lie in slabs
#define CLASSES_A_DOUBLING 4

#define BASE_OWNER_MAX (64 * KIB) // an arena lies this near the start of its first base block
#define BASE_LINK_WORDS 128       // the header, and the start of the base_t that follows in a first block
#define BASES_MAX 65536
#define NODE_BYTES_MIN (256 * KIB)

// base_block_t. It begins with the descriptor of the part that is not yet handed out.
struct base_header {
    uint64_t size, older;
    uint64_t bits, unused_start, unused_bytes;
};

// `quantum` is the alignment of all blocks but the smallest: 16 bytes, or 8 in redis's build.
static void compute_classes(struct jemalloc_heap *heap, uint64_t quantum)
{
    heap->classes = 0;
    for (uint64_t size = WORD; (int64_t)size > 0;) {
        heap->class_bytes[heap->classes++] = size;
        uint64_t power = 1ULL << (63 - __builtin_clzl(size));
        size += size < quantum ? size : MAX(quantum, power / CLASSES_A_DOUBLING);
    }
    jemalloc_set_page(heap, PAGE_BYTES_MIN); // until the tree tells
}

void jemalloc_set_page(struct jemalloc_heap *heap, uint64_t page_bytes)
{
    heap->page_bytes = page_bytes;
    heap->small_classes = 0;
    while (heap->class_bytes[heap->small_classes] < SMALL_PAGES * page_bytes)
        heap->small_classes++;
}

struct search {
    struct jemalloc_heap *heap;
    struct space *space;
};

static void seek_classes(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    const struct search *search = context;
    struct jemalloc_heap *heap = search->heap;
    for (size_t i = 0; i < count && !heap->class_table.start; i++, address += WORD) {
        if (words[i] != WORD || address % CACHE_LINE || space_word(search->space, address + WORD) != 2 * WORD)
            continue;
        uint64_t table[JEMALLOC_CLASSES_MAX];
        space_read(search->space, address, table, sizeof table);
        compute_classes(heap, table[2] == 3 * WORD ? WORD : 2 * WORD);
        if (memcmp(table, heap->class_bytes, heap->classes * WORD) == 0)
            heap->class_table = (struct range){address, address + heap->classes * WORD};
    }
}

// jemalloc fills the table in a constructor. Before 5.2 it was a constant, so those versions are not found.
bool jemalloc_find_classes(struct jemalloc_heap *heap, struct space *space, const struct module *module)
{
    vec_each (segment, &module->segments) {
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) || start >= ADDRESS_LIMIT ||
            segment->p_memsz > ADDRESS_LIMIT - start || segment->p_filesz > segment->p_memsz ||
            segment->p_memsz - segment->p_filesz < VARIABLES_MIN)
            continue;
        heap->variables = (struct range){round_up(start + segment->p_filesz, WORD),
                                         round_down(start + segment->p_memsz, WORD)};
        space_scan(space, heap->variables, seek_classes, &(struct search){heap, space});
        if (heap->class_table.start)
            return true;
    }
    return false;
}

struct base_search {
    struct jemalloc_heap *heap;
    struct space *space;
    struct map tried;
};

static void try_base(struct base_search *search, uint64_t address)
{
    if (!address || address >= ADDRESS_LIMIT || search->heap->bases.count == BASES_MAX ||
        map_get(&search->tried, address) || !maps_find(&search->space->smaps.maps, address))
        return;
    map_put(&search->tried, address, search);
    struct base_header header;
    space_read(search->space, address, &header, sizeof header);
    if (!header.size || header.size % BASE_ALIGN || header.size > ADDRESS_LIMIT - address)
        return;
    // The two fields of the unused part are not compared: they change one after the other.
    if (header.older % BASE_ALIGN == 0 && header.unused_start - address - 1 < header.size &&
        header.unused_bytes < header.size && maps_find(&search->space->smaps.maps, address + header.size - 1))
        vec_push(&search->heap->bases, (struct range){address, address + header.size});
}

static void seek_bases(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    (void)address;
    for (size_t i = 0; i < count; i++)
        if (words[i] % CACHE_LINE == 0 && words[i] % BASE_ALIGN - 1 < BASE_OWNER_MAX)
            try_base(context, round_down(words[i], BASE_ALIGN));
}

// Each arena has a list of base blocks, and lies in the oldest, which also points at the newest.
bool jemalloc_find_bases(struct jemalloc_heap *heap, struct space *space)
{
    struct base_search search = {.heap = heap, .space = space};
    bool ok = space_scan(space, heap->variables, seek_bases, &search);
    for (size_t i = 0; i < heap->bases.count; i++) {
        uint64_t words[BASE_LINK_WORDS];
        space_read(space, heap->bases.items[i].start, words, sizeof words);
        uint64_t older = words[offsetof(struct base_header, older) / WORD];
        try_base(&search, older);
        for (size_t word = 0; !older && word < COUNT_OF(words); word++)
            if (words[word] % BASE_ALIGN == 0)
                try_base(&search, words[word]);
    }
    map_deinit(&search.tried);
    vec_sort(&heap->bases, range_compare);
    return ok;
}

bool jemalloc_bases_are_fresh(const struct jemalloc_heap *heap, struct space *space)
{
    vec_each (base, &heap->bases)
        if (space_word(space, base->start + offsetof(struct base_header, unused_start)) - base->start >=
            NODE_BYTES_MIN)
            return false;
    return heap->bases.count;
}
