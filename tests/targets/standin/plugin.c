// A library with an allocator of its own, under jemalloc's prefix. With HIDDEN it exports only take_block().
#include <stddef.h>

#ifdef HIDDEN
#pragma GCC visibility push(hidden)
#endif

static char heap[4 << 20];
static size_t used, freed;

void *je_malloc(size_t size);
void je_free(void *block);

void *je_malloc(size_t size)
{
    used += size;
    return heap + used - size;
}

void je_free(void *block)
{
    freed += block != NULL;
}

__attribute__((visibility("default"), alias("je_malloc"))) void *take_block(size_t size);
