// An allocator that meminspect does not know. Like google/tcmalloc it has malloc_trim, and its operator new
// does not call malloc. With CHECKING it ends the program if a block from malloc is deleted, as sanitizers
// do.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>

struct header {
    size_t size, from_new;
};

alignas(16) static char heap[64 << 20];
static char *next = heap;

__attribute__((noipa)) static void *take(size_t size, bool from_new)
{
    if (size > sizeof heap || size + 32 > size_t(heap + sizeof heap - next))
        return nullptr;
    header *start = new (next) header{size, from_new};
    next += sizeof(header) + (size + 15) / 16 * 16;
    return start + 1;
}

static header *header_of(void *block)
{
    return static_cast<header *>(block) - 1;
}

__attribute__((noipa)) static void give(void *block)
{
    if (block)
        header_of(block)->size = 0;
}

extern "C" {
void *malloc(size_t size)
{
    return take(size, false);
}

void *calloc(size_t count, size_t size)
{
    void *block = take(count * size, false);
    return block ? memset(block, 0, count * size) : nullptr;
}

void *realloc(void *old, size_t size)
{
    void *block = take(size, false);
    if (block && old)
        memcpy(block, old, header_of(old)->size < size ? header_of(old)->size : size);
    return block;
}

void free(void *block)
{
    give(block);
}

int malloc_trim(size_t)
{
    return 0;
}

// Frees `block` and all later ones.
void rewind_heap(void *block)
{
    next = reinterpret_cast<char *>(header_of(block));
}
}

void *operator new(size_t size)
{
    return take(size, true) ?: throw std::bad_alloc();
}

#ifdef CHECKING
void *operator new(size_t size, const std::nothrow_t &) noexcept
{
    return take(size, true);
}
#endif

void operator delete(void *block) noexcept
{
#ifdef CHECKING
    if (block && !header_of(block)->from_new)
        abort();
#endif
    give(block);
}

void operator delete(void *block, size_t) noexcept
{
    operator delete(block);
}
