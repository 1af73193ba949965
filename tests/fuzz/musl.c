// musl's heap: groups in mappings, in a slot and in a library's spare room, and a block with a mapping of its
// own.
#include "walk.h"

#include "allocators/musl/layout.h"
#include "allocators/musl/musl.h"

#define SECRET 0x5ec2e75ec2e75ec2UL
#define CONTEXT MODEL_HEAP
#define SPARE_ROOM (CONTEXT + 2048)
#define META_PAGES (MODEL_HEAP + MUSL_PAGE) // two of them
#define MAPPINGS (MODEL_HEAP + 4 * MUSL_PAGE)
#define HEAP_BYTES (12 * MUSL_PAGE)

static void put_header(uint64_t block, uint64_t offset, unsigned tag)
{
    model_put_number(block - 2, offset, 2);
    model_put_number(block - 3, tag, 1);
    model_put_number(block - 4, 0, 1);
}

// The block starts `shift` units into its slot. Gives its address.
static uint64_t add_block(const struct musl_meta *meta, unsigned index, uint64_t shift, unsigned spare)
{
    uint64_t stride = meta->size_class == CLASS_MAPPED ? meta->mapped_pages * MUSL_PAGE - MUSL_UNIT
                                                       : musl_class_sizes[meta->size_class] * MUSL_UNIT;
    uint64_t slot = meta->group + MUSL_UNIT + index * stride, block = slot + shift * MUSL_UNIT;
    if (shift)
        put_header(slot, shift, 7 << 5);
    put_header(block, (block - meta->group) / MUSL_UNIT - 1, index | spare << 5);
    model_put_number(slot + stride - WORD, 9, 4);
    return block;
}

static void add_group(uint64_t page, size_t index, const struct musl_meta *meta)
{
    uint64_t address = page + offsetof(struct musl_meta_page, metas[index]);
    model_put_bytes(address, meta, sizeof *meta);
    model_put(meta->group, address);
}

static void add_meta_page(uint64_t page, uint64_t next)
{
    PUT(page, struct musl_meta_page, secret, SECRET);
    PUT(page, struct musl_meta_page, next, next);
    PUT(page, struct musl_meta_page, count, METAS_A_PAGE);
}

static void build(void)
{
    uint64_t second_page = META_PAGES + MUSL_PAGE;
    PUT(CONTEXT, struct musl_context, secret, SECRET);
    PUT(CONTEXT, struct musl_context, is_ready, 1);
    PUT(CONTEXT, struct musl_context, first_page, META_PAGES);
    PUT(CONTEXT, struct musl_context, last_page, second_page);
    add_meta_page(META_PAGES, second_page);
    add_meta_page(second_page, 0);

    struct musl_meta outer = {.group = MAPPINGS,
                              .freed = 0x8,
                              .last_slot = 3,
                              .is_freeable = 1,
                              .size_class = 19,
                              .mapped_pages = 1};
    add_group(META_PAGES, 0, &outer);
    add_block(&outer, 0, 3, 5);
    add_block(&outer, 2, 0, 2);
    struct musl_meta nested = {.group = add_block(&outer, 1, 0, 6),
                               .available = ~0U >> 2 & ~0x7U,
                               .last_slot = 29,
                               .is_freeable = 1,
                               .size_class = 1};
    add_group(second_page, 0, &nested);
    for (unsigned i = 0; i < 3; i++)
        add_block(&nested, i, 0, i);
    struct musl_meta large = {
        .group = MAPPINGS + MUSL_PAGE, .is_freeable = 1, .size_class = CLASS_MAPPED, .mapped_pages = 5};
    add_group(META_PAGES, 1, &large);
    add_block(&large, 0, 255, 5);
    struct musl_meta donated = {.group = SPARE_ROOM, .size_class = 15};
    add_group(META_PAGES, 2, &donated);
    add_block(&donated, 0, 0, 0);
}

DAMAGE_HARNESS(musl)
{
    scoped_model struct target *model =
        model_create((struct model_options){.library = "/lib/libc.so", .heap_bytes = HEAP_BYTES});
    build();
    return fuzz_walk(model, input, musl_type.reader, (struct range){CONTEXT, META_PAGES}) == 7;
}
