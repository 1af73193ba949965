// A malloc of its own, for LD_PRELOAD. With BUMP_FORWARD it passes its calls on to glibc's instead. With
// BUMP_COMPLETE it has enough functions and room to run an interpreter.
#include <stddef.h>

#ifdef BUMP_FORWARD
void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
    return __libc_malloc(size);
}
#elif defined BUMP_COMPLETE
#include <string.h>
#include <sys/mman.h>

#define POOL_BYTES (1UL << 30)

// The size is in the word before the block. No memory is used twice, so it is all zeros.
static void *take(size_t alignment, size_t size)
{
    static char *pool;
    static size_t used;
    pool = pool ?: mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t start = (size_t)pool + __atomic_fetch_add(&used, size + alignment + 8, __ATOMIC_RELAXED) + 8;
    size_t *block = (size_t *)((start + alignment - 1) / alignment * alignment);
    block[-1] = size;
    return block;
}

void *malloc(size_t size)
{
    return take(16, size);
}

void *calloc(size_t count, size_t size)
{
    return take(16, count * size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = take(alignment, size);
    return 0;
}

size_t malloc_usable_size(void *block)
{
    return block ? ((size_t *)block)[-1] : 0;
}

void *realloc(void *block, size_t size)
{
    size_t old = malloc_usable_size(block);
    return old ? memcpy(take(16, size), block, old < size ? old : size) : take(16, size);
}

void free(void *block)
{
    (void)block;
}
#else
void *malloc(size_t size)
{
    static _Alignas(16) char pool[1 << 20];
    static size_t used;
    used += (size + 15) / 16 * 16;
    return used <= sizeof pool ? pool + used - (size + 15) / 16 * 16 : NULL;
}

void free(void *block)
{
    (void)block;
}
#endif
