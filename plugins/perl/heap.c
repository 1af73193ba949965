#include "perl/heap.h"

#include "base/progress.h"

struct arena_slot perl_slot(struct perl_heap *heap, uint64_t address)
{
    struct arena *arena = heap->last_arena;
    if (!arena || !range_holds(arena->slots, address))
        arena = (struct arena *)range_find(&heap->arenas, address);
    if (!arena || (address - arena->slots.start) % HEAD_BYTES)
        return (struct arena_slot){0};
    heap->last_arena = arena;
    return (struct arena_slot){arena, (unsigned)((address - arena->slots.start) / HEAD_BYTES)};
}

unsigned perl_read_arena(struct perl_heap *heap, const struct arena *arena, struct head heads[ARENA_SLOTS])
{
    space_read(&heap->space, arena->slots.start, heads, range_bytes(arena->slots));
    return (unsigned)(range_bytes(arena->slots) / HEAD_BYTES);
}

bool perl_progress(const struct perl_heap *heap, const struct arena *arena, const char *what)
{
    size_t done = (size_t)(arena - heap->arenas.items);
    return done % 64 || progress_step(what, done, heap->arenas.count);
}
