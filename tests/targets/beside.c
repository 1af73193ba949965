// Uses glibc's malloc beside an allocator that is preloaded or linked in under other names, and loses every
// block that glibc puts where the other one has been before.
//   use    threads take and free blocks of the other allocator, and end; their stacks are unmapped
//   lose   answers with the number of blocks that it has lost
#include "target.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#define THREADS 4
#define STACK_BYTES (1UL << 20)
#define MARGIN_BYTES (1UL << 20)
#define SMALL_BLOCKS 400
#define SMALL_BYTES 4000
#define LARGE_TRIES 4096
#define LARGE_BYTES (256 << 10)

__attribute__((weak)) void *mallocx(size_t size, int flags);
__attribute__((weak)) void dallocx(void *block, int flags);
__attribute__((weak)) int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
__attribute__((weak)) void *tc_malloc(size_t size);
__attribute__((weak)) void tc_free(void *block);
__attribute__((weak)) void *mi_malloc(size_t size);
__attribute__((weak)) void mi_free(void *block);

// These are real pointers, though they look just like jemalloc's two copies of the program break.
static volatile struct {
    void *next;
    size_t flags;
    void *start;
} buffer;

// So is this one, which is set just after a saved break.
static volatile struct {
    void *old_break, *block;
} started;

// And this is the only pointer to its block, though it looks like the last owner of one of jemalloc's locks.
static volatile struct {
    size_t unused[5], taken;
    char *cursor;
    size_t room;
    pthread_mutex_t lock;
} queue;

static pthread_barrier_t barrier;
static uintptr_t stacks_inverted;
static void *volatile elsewhere[LARGE_TRIES];

// An allocator that starts before glibc's sees a break at which no block will ever be.
static void start_glibc(void)
{
    free(keep(malloc(1)));
}
__attribute__((section(".preinit_array"), used)) static void (*const before_constructors)(void) = start_glibc;

static void *use(void *unused)
{
    for (size_t size = 8; size <= 8 << 20; size *= 2) {
        void *block = keep(mallocx ? mallocx(size, 0) : tc_malloc ? tc_malloc(size) : mi_malloc(size));
        CHECK(block);
        *(volatile char *)block = 1; // a core lacks a mapping that was never written
        mallocx ? dallocx(block, 0) : tc_free ? tc_free(block) : mi_free(block);
    }
    CHECK(!mallctl || mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0);
    pthread_barrier_wait(&barrier);
    return unused;
}

NOINLINE static void use_in_threads(void)
{
    pthread_t threads[THREADS];
    pthread_attr_t attributes;
    size_t bytes = THREADS * STACK_BYTES + MARGIN_BYTES;
    char *stacks = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(stacks != MAP_FAILED && pthread_barrier_init(&barrier, NULL, THREADS) == 0);
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_attr_init(&attributes) == 0 &&
              pthread_attr_setstack(&attributes, stacks + i * STACK_BYTES, STACK_BYTES) == 0 &&
              pthread_create(&threads[i], &attributes, use, NULL) == 0);
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(munmap(stacks, bytes) == 0);
    stacks_inverted = ~(uintptr_t)stacks;
}

// Large blocks fill the gaps between mappings from the top, so some come to lie where the stacks were.
NOINLINE static int lose_where_stacks_were(void)
{
    int lost = 0;
    for (size_t i = 0; stacks_inverted && i < LARGE_TRIES; i++) {
        char *block = calloc(1, LARGE_BYTES);
        CHECK(block);
        if ((uintptr_t)block - ~stacks_inverted < THREADS * STACK_BYTES)
            lost++;
        else if ((uintptr_t)(elsewhere[i] = block) < ~stacks_inverted)
            break;
    }
    CHECK(lost || !stacks_inverted);
    return lost;
}

NOINLINE static void save_break(void)
{
    started.old_break = sbrk(0);
    started.block = valloc(SMALL_BYTES);
    memset(started.block, 0, SMALL_BYTES);
}

NOINLINE static int lose(void)
{
    for (int i = 0; i < SMALL_BLOCKS; i++)
        CHECK(keep(calloc(1, SMALL_BYTES)));
    buffer.next = buffer.start = memset(valloc(SMALL_BYTES), 0, SMALL_BYTES);
    save_break();
    queue.taken = 100, queue.room = SMALL_BYTES;
    queue.cursor = calloc(1, SMALL_BYTES);
    queue.cursor += queue.taken;
    return SMALL_BLOCKS + lose_where_stacks_were();
}

NOINLINE static void scrub(void)
{
    char frame[64 * 1024];
    keep(memset(frame, 0, sizeof frame));
    scrub_registers();
}

int main(void)
{
    CHECK(mallocx || tc_malloc || mi_malloc);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    ready();
    for (const char *command; (command = next_command());) {
        int lost = is(command, "use") ? use_in_threads(), 0 : lose();
        scrub();
        say("%d", lost);
    }
}
