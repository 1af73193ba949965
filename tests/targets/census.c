// Fills the heap of whatever allocator it runs on, from several threads, and states what became of each
// block. One thread ends and leaves its blocks behind; the others rest with full caches.
//   fill N      each thread allocates N blocks of many sizes, and frees some of its own and of its
//   neighbour's lose        drops the only pointers to some live blocks, each of which lies among blocks that
//   are kept list PATH   writes a line for each block: its state, inverted address and size
#include "target.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define THREADS 4
#define BLOCKS_MAX (1 << 21) // for each thread
#define LOST_STRIDE 97

enum state {
    UNUSED,
    LIVE,
    FREED,
    LOST
};

struct record {
    void *pointer;     // while it is live
    uintptr_t address; // inverted, so that it is no pointer
    uint32_t size, state;
};

static struct record *records[THREADS];
static size_t count;
static pthread_barrier_t barrier;

static size_t size_for(size_t i)
{
    if (i % 2001 == 7 && i < 14000)
        return 100000 + i * 211; // up to 3 MiB
    if (i % 101 == 3 && i < 20000)
        return 1000 + i * 37 % 40000;
    return i % 3 ? 1 + i * 7 % 64 : 1 + i * 13 % 700;
}

static void release(struct record *record)
{
    free(record->pointer);
    record->pointer = NULL;
    record->state = FREED;
}

static void *work(void *argument)
{
    size_t self = (size_t)argument;
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < count; i++) {
        size_t size = size_for(i);
        void *block = NULL;
        if (i % 211 == 5)
            CHECK(posix_memalign(&block, 64UL << i % 7, size) == 0);
        else
            block = malloc(size);
        CHECK(block);
        memset(block, 0xa5, size);
        records[self][i] = (struct record){block, ~(uintptr_t)block, (uint32_t)size, LIVE};
    }
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < count; i += 5)
        release(&records[self][i]);
    for (size_t i = 1; i < count; i += 10)
        release(&records[(self + 1) % THREADS][i]);
    pthread_barrier_wait(&barrier);
    if (self <= 1)
        return NULL;
    for (;;)
        pause();
}

static void fill(void)
{
    pthread_t threads[THREADS];
    CHECK(count <= BLOCKS_MAX && pthread_barrier_init(&barrier, NULL, THREADS) == 0);
    for (size_t i = 0; i < THREADS; i++) {
        records[i] = mmap(NULL, BLOCKS_MAX * sizeof **records, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        CHECK(records[i] != MAP_FAILED);
        // A huge page may outweigh the heap. A program that imports madvise() could have filtered its core.
        syscall(SYS_madvise, records[i], BLOCKS_MAX * sizeof **records, MADV_NOHUGEPAGE);
    }
    for (size_t i = 1; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    work(0);
    CHECK(pthread_join(threads[1], NULL) == 0);
}

static void lose(void)
{
    for (size_t thread = 0; thread < THREADS; thread++) {
        for (size_t i = 2; i < count / 2; i += LOST_STRIDE) {
            if (records[thread][i].state == LIVE) {
                records[thread][i].pointer = NULL;
                records[thread][i].state = LOST;
            }
        }
    }
}

// Not through a FILE, which allocates.
static void list(const char *path)
{
    static const char *const names[] = {[LIVE] = "live", [FREED] = "freed", [LOST] = "lost"};
    static char text[1 << 16];
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644), length = 0;
    CHECK(fd >= 0);
    for (size_t i = 0; i < THREADS * count; i++) {
        const struct record *record = &records[i / count][i % count];
        length += sprintf(text + length, "%s %lu %u\n", names[record->state], record->address, record->size);
        if ((size_t)length > sizeof text - 64 || i + 1 == THREADS * count) {
            CHECK(write(fd, text, (size_t)length) == length);
            length = 0;
        }
    }
    CHECK(close(fd) == 0);
}

int main(void)
{
    ready();
    for (const char *command; (command = next_command()); say("ok")) {
        if (sscanf(command, "fill %zu", &count) == 1)
            fill();
        else if (is(command, "lose"))
            lose();
        else if (strncmp(command, "list ", 5) == 0)
            list(command + 5);
        else
            CHECK(!"a known command");
    }
    return 0;
}
