// mallocng, the malloc of musl 1.2. A group is up to 32 slots of one size, in a mapping of its own or in a
// slot of a larger group. What describes a group is kept apart from it, in a chain of pages.
#pragma once

#include "allocators/heap.h"

#define MUSL_PAGE 4096UL // whatever the system's page size
#define MUSL_UNIT 16UL   // of slot sizes and offsets; also the size of a group's header
#define SLOT_HEADER 4UL
#define MUSL_CLASSES 48
#define CLASS_MAPPED 63 // one block that is too large for any class
#define METAS_A_PAGE 101

// The start of `struct malloc_context`.
struct musl_context {
    uint64_t secret;
    uint32_t is_ready, mappings_made;
    uint64_t free_metas, next_meta, metas_left, pages_left, page_shift;
    uint64_t first_page, last_page, next_page;
    uint64_t active[MUSL_CLASSES], slots_by_class[MUSL_CLASSES];
};

struct musl_meta {
    uint64_t previous, next, group;
    uint32_t available, freed; // a slot is in use if it is in neither mask
    uint64_t last_slot : 5, is_freeable : 1, size_class : 6, mapped_pages : 52;
};

struct musl_meta_page {
    uint64_t secret, next, count;
    struct musl_meta metas[METAS_A_PAGE];
};

_Static_assert(sizeof(struct musl_meta) == 40 && sizeof(struct musl_meta_page) <= MUSL_PAGE, "musl's sizes");

// What we keep of a meta.
struct group {
    struct range range; // from its header
    uint64_t meta;
    uint32_t in_use; // a bit for each slot
    uint8_t slots, size_class;
    bool is_mapped, is_nested; // with neither, it is spare room in a library's data that the loader gave away
};

struct musl_heap {
    uint64_t address; // of the context; 0 until malloc is first called
    struct musl_context context;
    VEC(struct group) groups; // by address, so a nested one follows the one that holds it
    double blocks_a_byte;     // in the areas that are not one block
    struct error fault;       // the first contradiction in the metas
};

// In units.
extern const uint16_t musl_class_sizes[MUSL_CLASSES];

static inline uint64_t group_stride(const struct group *group)
{
    return group->is_mapped && group->slots == 1 ? range_bytes(group->range) - MUSL_UNIT
                                                 : musl_class_sizes[group->size_class] * MUSL_UNIT;
}

bool musl_has_mallocng(struct space *space, struct module *module);
// For `struct heap_reader`.
bool musl_locate(struct heap *common, struct space *space, struct error *err);
bool musl_walk(struct heap *common, struct space *space, struct walk_options options, struct error *err);
bool musl_each_block(struct heap *common, struct space *space, block_visitor *visit, void *context);
