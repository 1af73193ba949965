// A malloc of its own, for LD_PRELOAD. With BUMP_FORWARD it passes its calls on to glibc's instead.
#include <stddef.h>

#ifdef BUMP_FORWARD
void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
    return __libc_malloc(size);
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
