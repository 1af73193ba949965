// Perl's interpreters and their arenas, which hold the head of every value.
#pragma once

#include "memory/space.h"
#include "perl/build.h"
#include "perl/structures.h"

#define ARENA_SLOTS 192 // a larger arena is listed in pieces

struct head {
    uint64_t body;
    uint32_t references, flags;
    uint64_t payload; // a number, a referent, or a buffer
};
_Static_assert(sizeof(struct head) == HEAD_BYTES, "it is read as it lies");

struct arena {
    struct range slots;
    uint64_t pads[ARENA_SLOTS / 64]; // a bit for each slot, after perl_take_stock()
};

// Where a head is. `arena` is NULL for any other address.
struct arena_slot {
    struct arena *arena;
    unsigned index;
};

typedef VEC(uint64_t) address_list;

// More places in an interpreter, like those of `struct perl_places`.
struct perl_members {
    uint64_t shared_keys, main_file, main_code;
};

struct perl_heap {
    struct space space;
    struct perl_build build;
    struct perl_members members;
    address_list interpreters; // one for each thread
    address_list key_tables;   // the hashes in which they share keys
    VEC(struct arena) arenas;  // by address
    struct arena *last_arena;
    uint64_t used_slots, free_slots;
    uint64_t writable_bytes; // no buffer is larger
    uint64_t steps_left;     // of all loops over the target's data
    bool broken;             // a list of arenas ended too soon
};

struct arena_slot perl_slot(struct perl_heap *heap, uint64_t address);
// Gives the number of slots. One that cannot be read is zeros.
unsigned perl_read_arena(struct perl_heap *heap, const struct arena *arena, struct head heads[ARENA_SLOTS]);
// For a loop over the arenas. False once cancelled.
bool perl_progress(const struct perl_heap *heap, const struct arena *arena, const char *what);

// Damaged sizes could have every value claim the whole heap, so each loop asks before it goes on.
static inline bool perl_spend(struct perl_heap *heap, uint64_t steps)
{
    heap->steps_left -= MIN(steps, heap->steps_left);
    return heap->steps_left;
}

static inline uint64_t perl_word(struct perl_heap *heap, uint64_t base, uint64_t offset)
{
    return base ? space_word(&heap->space, base + offset) : 0;
}

static inline uint64_t perl_number(struct perl_heap *heap, uint64_t base, uint64_t offset, size_t size)
{
    return base ? space_number(&heap->space, base + offset, size) : 0;
}

static inline bool head_is_used(const struct head *head)
{
    return head->references && (head->flags & FLAG_KIND) < PERL_KINDS;
}

static inline uint64_t slot_address(const struct arena *arena, unsigned index)
{
    return arena->slots.start + (uint64_t)index * HEAD_BYTES;
}
