// Calls mimalloc by its own names, so it must be preloaded or linked in.
//   pool    makes a first-class heap
//   fill    puts blocks of every kind in it, and frees some of them from this thread and some from another
//   visit   answers with the count and bytes of that heap's blocks, as mimalloc gives them
//   huge    adds three blocks that are very large or very aligned, and answers with their addresses
//   spike   allocates 96 MiB in the default heap, and frees most of it
//   churn   starts threads that allocate, pass on and free blocks for ever, and lose none
#include "target.h"

#include <pthread.h>
#include <stdatomic.h>

#define WEAK __attribute__((weak))
WEAK void *mi_malloc(size_t size);
WEAK void mi_free(void *block);
WEAK void *mi_heap_new(void);
WEAK void *mi_heap_malloc(void *heap, size_t size);
WEAK void *mi_heap_malloc_aligned(void *heap, size_t size, size_t alignment);
WEAK void mi_heap_collect(void *heap, bool force);
WEAK bool mi_heap_visit_blocks(void *heap, bool all, bool (*visit)(void *, void *, void *, size_t, void *),
                               void *context);

#define MIB (1UL << 20)
#define BLOCKS 24576
#define CHURNERS 4
#define SLOTS 4096

static void *pool, *first, *blocks[BLOCKS];
void *huge[3];
static _Atomic(void **) slots[SLOTS];

static void *free_some(void *unused)
{
    for (size_t i = 1; i < BLOCKS; i += 7) {
        mi_free(blocks[i]);
        blocks[i] = NULL;
    }
    return unused;
}

static void run_thread(void *(*function)(void *))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void make_pool(void)
{
    CHECK((pool = mi_heap_new()) && (first = mi_heap_malloc(pool, 8)));
    run_thread(free_some); // so that libc has allocated what a thread needs
}

static void fill(void)
{
    static const size_t large[] = {200000, 3 * MIB, 20 * MIB, 30 * MIB, 5 * MIB};
    for (size_t i = 0; i < BLOCKS; i++) {
        size_t size = i < 5 ? large[i] : i % 97 ? 1 + i * 7 % 300 : i * 3;
        blocks[i] =
            i % 13 == 12 ? mi_heap_malloc_aligned(pool, size, 32UL << i % 8) : mi_heap_malloc(pool, size);
        CHECK(blocks[i]);
    }
    // The later pages stay full until the other thread frees in them.
    for (size_t i = 20; i < BLOCKS / 2; i += 5) {
        mi_free(blocks[i]);
        blocks[i] = NULL;
    }
    run_thread(free_some);
}

static bool count_block(void *heap, void *area, void *block, size_t size, void *context)
{
    (void)heap, (void)area;
    size_t *totals = context;
    if (block && block != first) {
        totals[0]++;
        totals[1] += size;
    }
    return true;
}

static void visit(void)
{
    size_t totals[2] = {0};
    mi_heap_collect(pool, false); // version 2 would count the delayed frees as live
    CHECK(mi_heap_visit_blocks(pool, true, count_block, totals));
    say("%zu %zu", totals[0], totals[1]);
}

static void add_huge(void)
{
    huge[0] = mi_heap_malloc(pool, 2100 * MIB);
    huge[1] = mi_heap_malloc_aligned(pool, 100, MIB);
    huge[2] = mi_heap_malloc_aligned(pool, 100, 64 * MIB);
    say("%p %p %p", huge[0], huge[1], huge[2]);
}

static void spike(void)
{
    for (size_t i = 0; i < BLOCKS; i++)
        memset(blocks[i] = mi_malloc(4096), 1, 4096);
    for (size_t i = 0; i < BLOCKS; i++)
        if (i >= BLOCKS / 4 || i % 8)
            mi_free(blocks[i]);
}

// Each block in a slot holds the only pointer to another.
static void *churn_briefly(void *seed_pointer)
{
    unsigned *seed = seed_pointer;
    for (int i = 0; i < 20000; i++) {
        size_t size = 8 + (size_t)rand_r(seed) % (i % 64 ? 256 : i % 1024 ? 30000 : 2 * MIB);
        void **block = mi_malloc(size);
        *block = mi_malloc(24);
        block = atomic_exchange(&slots[rand_r(seed) % SLOTS], block);
        if (block)
            mi_free(*block);
        mi_free(block);
    }
    return NULL;
}

// One of them does its work in threads that end, and so abandon their pages.
static void *churn(void *number)
{
    for (unsigned seed = (unsigned)(size_t)number;;) {
        pthread_t thread;
        if (number)
            churn_briefly(&seed);
        else
            CHECK(pthread_create(&thread, NULL, churn_briefly, &seed) == 0 &&
                  pthread_join(thread, NULL) == 0);
    }
    return NULL;
}

static void start_churn(void)
{
    for (size_t i = 0; i < CHURNERS; i++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, churn, (void *)i) == 0);
}

int main(void)
{
    CHECK(mi_malloc);
    ready();
    for (const char *command; (command = next_command());) {
        if (is(command, "visit") || is(command, "huge")) {
            (is(command, "huge") ? add_huge : visit)();
            continue;
        }
        if (is(command, "pool"))
            make_pool();
        else if (is(command, "fill"))
            fill();
        else if (is(command, "spike"))
            spike();
        else if (is(command, "churn"))
            start_churn();
        else
            CHECK(!"a known command");
        say("ok");
    }
    _exit(0); // mimalloc's own clean-up does not expect running threads
}
