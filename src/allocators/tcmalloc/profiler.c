// The heap profiler and the heap checker keep the address of every block. Their tables are in mappings that a
// second, low-level allocator divides.
#include "allocators/search.h"
#include "allocators/tcmalloc/layout.h"

#define MAGIC_IN_USE 0x4c833e95ULL // and its complement for a free block

struct header {
    uint64_t bytes; // with this header
    uint64_t magic; // XORed with the header's address
    uint64_t arena, padding;
};

struct search {
    struct heap *common;
    struct space *space;
    const struct mapping *mapping; // that is being scanned
    bool is_in_use;
};

static bool is_magic(uint64_t word, uint64_t header)
{
    return (word ^ header) == MAGIC_IN_USE || (word ^ header) == ~MAGIC_IN_USE;
}

static bool is_plain(const struct mapping *mapping)
{
    return mapping && mapping->writable && !mapping->shared && !*mapping->path;
}

static void look_for_table(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct search *search = context;
    (void)address;
    for (size_t i = 0; i < count && !search->is_in_use; i++) {
        uint64_t header = words[i] - sizeof(struct header);
        search->is_in_use =
            words[i] && header % sizeof(struct header) == 0 && !heap_area_at(search->common, header) &&
            is_plain(maps_find(&search->space->smaps.maps, header)) &&
            is_magic(space_word(search->space, header + offsetof(struct header, magic)), header);
    }
}

static void note_blocks(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    const struct search *search = context;
    for (size_t i = 0; i < count; i++) {
        uint64_t header = address + i * WORD - offsetof(struct header, magic);
        if (!is_magic(words[i], header))
            continue;
        uint64_t bytes = space_word(search->space, header);
        if (bytes && bytes % sizeof(struct header) == 0 && bytes <= search->mapping->end - header)
            ranges_append(&search->common->metadata, (struct range){header, header + bytes});
    }
}

// Memory is searched only if a variable leads to such a block.
bool tc_list_profiler_tables(struct heap *common, struct space *space)
{
    struct search search = {.common = common, .space = space};
    if (!search_variables(space, common->module, look_for_table, &search))
        return false;
    vec_each (mapping, &space->smaps.maps.list) {
        search.mapping = mapping;
        if (search.is_in_use && is_plain(mapping) &&
            !space_scan(space, (struct range){mapping->start, mapping->end}, note_blocks, &search))
            return false;
    }
    return true;
}
