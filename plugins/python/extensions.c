// What the types of the standard library's extension modules keep outside their objects. No header describes
// them: the structures are in CPython's Modules directory.
#include "python/heap.h"

#define DECIMAL_WORD_DIGITS 19
#define DECIMAL_BORROWS_WORDS 0xe0 // MPD_DATAFLAGS; a short number has them in its object

enum {
    ARRAY_ROOM = 32,
    ARRAY_FORMAT = 40,
    FORMAT_ITEM_BYTES = 4,
    DEQUE_FIRST_BLOCK = 24,
    DEQUE_FIRST_INDEX = 40,
    QUEUE_RING = 40,
    QUEUE_ROOM = 48,
    ELEMENT_EXTRA = 40,
    EXTRA_ATTRIB = 0,
    EXTRA_COUNT = 8,
    EXTRA_ROOM = 16,
    EXTRA_CHILDREN = 24,
    EXTRA_FEW_CHILDREN = 32,
    EXTRA_BYTES = 64,
    DECIMAL_FLAGS = 24,
    DECIMAL_DIGITS = 40,
    DECIMAL_WORDS = 48,
    DECIMAL_ROOM = 56,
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

// Before 3.13 the items are in a list. The ring doubles and halves, and its free places are null.
static void add_queue(struct heap *heap, uint64_t object, struct extent *extent)
{
    uint64_t room = heap_count(heap, object + QUEUE_ROOM);
    if (heap->python.layout->minor < 13 || !powerof2(room))
        return;
    extent->table = (struct span){.start = peek_word(&heap->peek, object + QUEUE_RING), .words = room};
    extent->bytes += 8 * room;
}

// An element that has attributes or children keeps them in an extra block.
static void add_element(struct heap *heap, uint64_t object, struct extent *extent)
{
    struct peek *peek = &heap->peek;
    uint64_t extra = peek_word(peek, object + ELEMENT_EXTRA);
    uint64_t count = heap_count(heap, extra + EXTRA_COUNT), room = heap_count(heap, extra + EXTRA_ROOM);
    if (!extra || count > room)
        return;
    extent->attrib = peek_word(peek, extra + EXTRA_ATTRIB);
    extent->table = (struct span){.start = peek_word(peek, extra + EXTRA_CHILDREN), .words = count};
    extent->bytes += EXTRA_BYTES + (extent->table.start == extra + EXTRA_FEW_CHILDREN ? 0 : 8 * room);
}

static void add_decimal(struct heap *heap, uint64_t object, struct extent *extent)
{
    uint64_t words = heap_count(heap, object + DECIMAL_WORDS), room = heap_count(heap, object + DECIMAL_ROOM);
    bool is_sound =
        words <= room && words == howmany(heap_count(heap, object + DECIMAL_DIGITS), DECIMAL_WORD_DIGITS);
    if (is_sound && !(peek_number(&heap->peek, object + DECIMAL_FLAGS, 1) & DECIMAL_BORROWS_WORDS))
        extent->bytes += 8 * room;
}

void heap_add_extension(struct heap *heap, uint64_t object, enum shape shape, struct extent *extent)
{
    if (shape == SHAPE_ARRAY)
        add_array(heap, object, extent);
    else if (shape == SHAPE_DEQUE)
        add_deque(heap, object, extent);
    else if (shape == SHAPE_QUEUE)
        add_queue(heap, object, extent);
    else if (shape == SHAPE_ELEMENT)
        add_element(heap, object, extent);
    else if (shape == SHAPE_DECIMAL)
        add_decimal(heap, object, extent);
}

void heap_forget_element(struct heap *heap, uint64_t object)
{
    peek_forget(&heap->peek, peek_word(&heap->peek, object + ELEMENT_EXTRA), EXTRA_BYTES);
}
