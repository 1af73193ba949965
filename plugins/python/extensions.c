// What the types of the standard library's extension modules keep outside their objects. No header describes
// them: the structures are in CPython's Modules directory.
#include "python/heap.h"

enum {
    ARRAY_ROOM = 32,
    ARRAY_FORMAT = 40,
    FORMAT_ITEM_BYTES = 4,
    DEQUE_FIRST_BLOCK = 24,
    DEQUE_FIRST_INDEX = 40,
};

static void add_array(struct heap *heap, uint64_t object, struct extent *extent)
{
    struct peek *peek = &heap->peek;
    uint32_t item_bytes = 0; // in a constant, which need not be resident
    memory_read(peek->memory, peek_word(peek, object + ARRAY_FORMAT) + FORMAT_ITEM_BYTES, &item_bytes, 1);
    extent->bytes += heap_count(heap, object + ARRAY_ROOM) * item_bytes;
}

static void add_deque(struct heap *heap, uint64_t object, struct extent *extent)
{
    uint64_t items = heap_count(heap, object + DEQUE_FIRST_INDEX) + heap_count(heap, object + OBJECT_SIZE);
    extent->first_block = peek_word(&heap->peek, object + DEQUE_FIRST_BLOCK);
    extent->blocks = howmany(items, DEQUE_BLOCK_WORDS - 2);
    extent->bytes += extent->blocks * DEQUE_BLOCK_WORDS * 8;
}

void heap_add_extension(struct heap *heap, uint64_t object, enum shape shape, struct extent *extent)
{
    if (shape == SHAPE_ARRAY)
        add_array(heap, object, extent);
    else if (shape == SHAPE_DEQUE)
        add_deque(heap, object, extent);
}
