// Heaps, stacks and pointers that are easy to misread. The first argument chooses one. In each, exactly 10
// blocks are lost for every malloc that is used, and all other blocks are still held or have been freed.
#include "target.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#define MIB (1UL << 20)
#define LOST_BYTES 1000
#define READ_WRITE (PROT_READ | PROT_WRITE)

typedef void *malloc_function(size_t);

static void *volatile held[4096];

NOINLINE static void scrub(void)
{
    char frame[32 * 1024];
    keep(memset(frame, 0, sizeof frame));
    scrub_registers();
}

// Their addresses stay deep in the dead part of the stack.
NOINLINE static void lose(malloc_function *allocate, size_t size)
{
    void *volatile frame[1024];
    for (int i = 0; i < 10; i++)
        frame[i] = allocate(size);
    (void)frame;
}

NOINLINE static void serve(void)
{
    for (ready(); next_command();)
        say("done");
    _exit(0);
}

struct __attribute__((packed)) node {
    char tag[3];
    struct node *next;
};

NOINLINE static void hold_in_packed_structs(void)
{
    static struct node table[8];
    for (int i = 0; i < 800; i++) {
        struct node *node = calloc(1, sizeof *node);
        node->next = table[i % 8].next;
        table[i % 8].next = node;
    }
    keep(table);
    // One across each boundary of a page, wherever a reader may split a large block.
    char *buffer = held[0] = calloc(1, MIB);
    for (char *page = buffer + 8192 - (uintptr_t)buffer % 4096; page < buffer + MIB - 8; page += 4096)
        ((struct node *)(page - 4 - (uintptr_t)page / 4096 % 7))->next = malloc(16);
    held[1] = (void *)((uintptr_t)malloc(16) | 0xfffd8UL << 44); // NaN boxing with 47 bits
}

NOINLINE static void hold_by_offset(void)
{
    static volatile uint32_t offset;
    held[0] = malloc(8);
    offset = (uint32_t)((char *)malloc(5000) - (char *)held[0]);
    (void)offset;
}

static void serve_in_handler(int number)
{
    (void)number;
    serve();
}

// The frame that holds the block lies below `stack`, on which the thread goes on.
NOINLINE static void switch_stack(stack_t stack, bool by_signal)
{
    void *volatile frame[64] = {malloc(5000)};
    static ucontext_t coroutine, suspended;
    scrub();
    if (by_signal) {
        CHECK(sigaltstack(&stack, NULL) == 0);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = serve_in_handler, .sa_flags = SA_ONSTACK}, NULL);
        raise(SIGUSR1);
    }
    getcontext(&coroutine);
    coroutine.uc_stack = stack;
    makecontext(&coroutine, serve, 0);
    swapcontext(&suspended, &coroutine);
    free(frame[0]);
}

NOINLINE static void serve_on_carved_stack(bool by_signal)
{
    char stack[64 * 1024];
    switch_stack((stack_t){.ss_sp = memset(stack, 0, sizeof stack), .ss_size = sizeof stack}, by_signal);
}

NOINLINE static void free_large_blocks(void)
{
    free(keep(malloc(8))); // makes the thread's cache
    for (size_t i = 0; i < 14; i++)
        held[i] = malloc(i < 10 ? 1100 + 1000 * i : 200000);
    for (size_t i = 0; i < 14; i++) {
        free(held[i]);
        held[i] = NULL;
    }
}

// 4 MiB in a list whose links go to and fro between two allocators, and a large block of each.
NOINLINE static void share_a_list(malloc_function *other)
{
    for (int i = 0; i < 2000; i++) {
        void **node = memset((i % 2 ? malloc : other)(2000), 0, 2000);
        *node = held[0];
        held[0] = node;
    }
    held[1] = other(MIB);
    held[2] = malloc(2 * MIB);
    lose(other, LOST_BYTES);
}

// Leaves 20 MB free between blocks.
NOINLINE static void make_holes(void)
{
    for (int i = 0; i < 800; i++)
        held[1000 + i] = memset(malloc(i % 2 ? 2000 : 50000), 1, i % 2 ? 2000 : 50000);
    for (int i = 0; i < 800; i += 2) {
        free(held[1000 + i]);
        held[1000 + i] = NULL;
    }
}

NOINLINE static void block_brk(void)
{
    held[10] = malloc(100);
    CHECK(mmap(sbrk(0), 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) !=
          MAP_FAILED);
    make_holes();
}

static pthread_barrier_t parked;

static void *park(void *loses)
{
    char frame[MIB];
    keep(memset(frame, 1, sizeof frame));
    if (loses)
        lose(malloc, LOST_BYTES);
    pthread_barrier_wait(&parked);
    for (;;)
        pause();
    return NULL;
}

// Four threads with 1 MiB of stack in use each.
static void start_threads(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_barrier_init(&parked, NULL, 5);
    pthread_attr_init(&attributes);
    for (size_t i = 0; i < 4; i++) {
        pthread_attr_setstacksize(&attributes, (3 + i) * MIB);
        CHECK(pthread_create(&thread, &attributes, park, i == 1 ? &parked : NULL) == 0);
    }
    pthread_barrier_wait(&parked);
}

// 16 MiB given up lazily, and 8 MiB of shared memory of which one half is mapped three times.
static void map_oddly(void)
{
    char *lazy = mmap(NULL, 16 * MIB, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(madvise(memset(lazy, 1, 16 * MIB), 16 * MIB, MADV_FREE) == 0);
    int fd = memfd_create("ring", 0);
    CHECK(ftruncate(fd, 8 * MIB) == 0);
    memset(mmap(NULL, 8 * MIB, READ_WRITE, MAP_SHARED, fd, 0), 1, 8 * MIB);
    for (int i = 0; i < 2; i++)
        memset(mmap(NULL, 4 * MIB, READ_WRITE, MAP_SHARED, fd, 4 * MIB), 1, 4 * MIB);
}

// A later mapping usually lies lower, so the search meets it first. It starts as a smaller block would.
NOINLINE static void imitate_large_block(void)
{
    void **large = held[0] = malloc(MIB);
    *large = malloc(5000);
    size_t *header = mmap(NULL, MIB / 2, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    header[1] = ((size_t *)keep(large - 1))[0] - MIB / 2 - 4096;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (is(mode, "packed"))
        hold_in_packed_structs();
    if (is(mode, "impostor"))
        imitate_large_block();
    if (is(mode, "offset"))
        hold_by_offset();
    if (is(mode, "nobrk"))
        block_brk();
    if (is(mode, "mappings"))
        map_oddly();
    if (is(mode, "library")) { // LIBRARY [ITS-MALLOC]
        void *library = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
        CHECK(library);
        if (argc > 3)
            share_a_list((malloc_function *)dlsym(library, argv[3]));
        make_holes();
    }
    if (is(mode, "namespace")) { // [use]
        void *libc = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
        CHECK(libc);
        if (argc > 2)
            share_a_list((malloc_function *)dlsym(libc, "malloc"));
    }
    if (is(mode, "threads"))
        start_threads();
    else
        lose(malloc, is(mode, "large") ? MIB : LOST_BYTES);
    if (is(mode, "cache"))
        free_large_blocks();
    scrub();
    if (is(mode, "coroutine") || is(mode, "handler"))
        serve_on_carved_stack(is(mode, "handler"));
    serve();
}
