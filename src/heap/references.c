#include "heap/references.h"

struct pass {
    struct pointers *pointers;
    uint32_t block; // the one being read
    bool by_address;
};

static void read_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    const struct pass *pass = context;
    pointers_sift(pass->pointers, address, words, count, pass->by_address ? address : pass->block,
                  pass->by_address ? WORD : 0);
}

bool references_sift(struct pointers *pointers, struct space *space, struct sifting sifting)
{
    struct pass pass = {.pointers = pointers, .by_address = sifting.by_address};
    for (uint32_t count = blocks_count(pointers->blocks); pass.block < count; pass.block++) {
        if (pass.block % BLOCKS_A_STEP == 0 && !scan_step("following pointers", pass.block, count))
            return false;
        if (sifting.before)
            sifting.before(pointers->context, pass.block);
        if (!space_scan(space, blocks_range(pointers->blocks, pass.block), read_words, &pass))
            return false;
    }
    pointers_flush(pointers);
    return true;
}

static void reach_from_root(void *reach, struct root root, uint32_t block)
{
    (void)root;
    if (block != NO_BLOCK)
        reach_add_root(reach, block);
}

bool references_read(struct reach *reach, struct heap_scan *scan, struct error *err)
{
    struct pointers pointers = {.blocks = &scan->heap.blocks, .visit = reach_add_pointers, .context = reach};
    reach_reset(reach, blocks_count(pointers.blocks));
    return roots_each(scan, reach_from_root, reach) &&
           references_sift(&pointers, scan->space, (struct sifting){0}) &&
           (!links_are_full(&reach->links) || error_set(err, "its blocks hold more than 2 billion pointers"));
}
