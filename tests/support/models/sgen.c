// SGen's heap, in one mapping with other memory: a section of large objects, a huge object, some of malloc's
// pages, the nursery, three blocks, and something that is nearly a block.
#include "runtimes.h"

#include "base/page.h"

#define NURSERY_BITS 16
#define FIRST_SLOT 304 // after a block's header and its marks
#define OBJECT_BYTES 24

// As mono_gc_get_generation() begins: it loads the nursery's size in bits, and compares with its start.
static void add_nursery(void)
{
    uint64_t bits = model_export("sgen_nursery_bits", 4), start = model_export("sgen_nursery_start", WORD);
    model_put_number(bits, NURSERY_BITS, 4);
    model_put(start, SGEN_NURSERY);
    uint64_t next = model_put_load(model_export("mono_gc_get_generation", 16), "\x8b\x0d", bits);
    model_set_number(model_put_load(next, "\x48\x3b\x3d", start), 0xc3, 1);
}

static uint64_t new_vtable(void)
{
    uint64_t vtable = model_alloc(WORD), class = model_alloc(WORD);
    model_put(vtable, class);
    model_put(class, class);
    return vtable;
}

static void add_block(uint64_t block, uint64_t first_word, uint64_t free_list)
{
    model_put_number(block, OBJECT_BYTES, 2);
    model_put_number(block + 2, 1, 2); // the index of that size
    model_put_number(block + 4, 2, 4); // its state
    model_put(block + 16, free_list);
    model_put(block + 24, 0); // the next block with a free slot
    model_put(block + FIRST_SLOT, first_word);
}

struct target *sgen_model(void)
{
    struct target *target = model_create((struct model_options){.library = "/lib/libmonosgen-2.0.so.1",
                                                                .heap_bytes = SGEN_BLOCK(4) - MODEL_HEAP});
    uint64_t vtable = new_vtable(), malloced = SGEN_NURSERY - 2 * PAGE_BYTES_MIN;
    add_nursery();
    model_put_bytes(SGEN_SECTION, (const uint64_t[]){0, 200, SGEN_SECTION + 3 * WORD}, 3 * WORD);
    model_put_bytes(SGEN_HUGE_OBJECT + 40, (const uint64_t[]){SGEN_SECTION, MIB, 0, vtable | 1}, 4 * WORD);
    model_put_bytes(malloced, (const uint64_t[]){0, 2 * MIB + 2, 0, vtable}, 4 * WORD);
    add_block(SGEN_BLOCK(0), vtable, 0);
    add_block(SGEN_BLOCK(1), SGEN_BLOCK(1) + FIRST_SLOT + OBJECT_BYTES, SGEN_BLOCK(1) + FIRST_SLOT);
    model_put(SGEN_BLOCK(2), SGEN_BLOCK(0)); // an empty block holds only a link
    add_block(SGEN_BLOCK(3), 0x1234, 0);
    return target;
}
