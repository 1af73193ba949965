// The benchmarks' floor: a preloaded tracer that does only what exact counting cannot do without. It keeps
// each block's size and caller in a word that its address leads straight to, and counts by caller. It has no
// stacks, lifetimes, peak, reader or limit on its memory, and asks for huge pages.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PLACES (1UL << 26)
#define SITES 256

static uint64_t places[PLACES] __attribute__((aligned(4096)));
static __thread __attribute__((tls_model("initial-exec"))) volatile struct {
    uint64_t allocs, alloc_bytes, frees, freed_bytes;
} sites[SITES];

static typeof(malloc) *next_malloc;
static typeof(calloc) *next_calloc;
static typeof(realloc) *next_realloc;
static typeof(free) *next_free;

static void start(void)
{
    madvise(places, sizeof places, MADV_HUGEPAGE);
    next_malloc = dlsym(RTLD_NEXT, "malloc");
    next_calloc = dlsym(RTLD_NEXT, "calloc");
    next_realloc = dlsym(RTLD_NEXT, "realloc");
    next_free = dlsym(RTLD_NEXT, "free");
}

static inline void *count_alloc(void *block, size_t size, const void *caller)
{
    uintptr_t site = (uintptr_t)caller % SITES;
    places[(uintptr_t)block / 16 % PLACES] = size * SITES + site;
    sites[site].allocs++;
    sites[site].alloc_bytes += size;
    return block;
}

static inline void count_free(void *block)
{
    uint64_t *place = &places[(uintptr_t)block / 16 % PLACES], word = *place;
    *place = 0;
    sites[word % SITES].frees++;
    sites[word % SITES].freed_bytes += word / SITES;
}

// Other libraries' constructors may allocate before ours would run.
#define NEXT(name) (__builtin_expect(!next_free, 0) ? start() : (void)0, next_##name)

void *malloc(size_t size)
{
    return count_alloc(NEXT(malloc)(size), size, __builtin_return_address(0));
}

void *calloc(size_t count, size_t size)
{
    return count_alloc(NEXT(calloc)(count, size), count * size, __builtin_return_address(0));
}

void *realloc(void *block, size_t size)
{
    count_free(block);
    return count_alloc(NEXT(realloc)(block, size), size, __builtin_return_address(0));
}

void free(void *block)
{
    count_free(block);
    NEXT(free)(block);
}
