// Heaps of many shapes. `info` answers with mallinfo2's used, free and mapped bytes, and mapped blocks.
#include "target.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MIB (1024 * 1024UL)
#define SLOTS 30000

static void *volatile kept[64];
static int kept_count;

static void *hold(void *block)
{
    CHECK(block && kept_count < 64);
    return kept[__atomic_fetch_add(&kept_count, 1, __ATOMIC_RELAXED)] = block;
}

// Leaves chunks in every kind of bin, and in the thread's cache.
static void mix(size_t largest)
{
    void **slots = hold(calloc(SLOTS, sizeof *slots));
    unsigned seed = (unsigned)largest;
    for (int i = 0; i < 3 * SLOTS; i++) {
        void **slot = &slots[rand_r(&seed) % SLOTS];
        size_t size = 1 + (size_t)rand_r(&seed) % (i % 3 ? largest : 100);
        free(*slot);
        *slot = i % 50 ? malloc(size) : memalign(256, size);
    }
    for (int i = 0; i < SLOTS; i += 3)
        free(slots[i]), slots[i] = NULL;
}

static pthread_barrier_t barrier;

static void *mix_and_stay(void *largest)
{
    mix((size_t)largest);
    pthread_barrier_wait(&barrier);
    while (pause())
        continue;
    return NULL;
}

// The second thread fills more than one of its arena's 64 MiB heaps.
static void mix_in_threads(void)
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 3);
    CHECK(pthread_create(&thread, NULL, mix_and_stay, (void *)300) == 0);
    CHECK(pthread_create(&thread, NULL, mix_and_stay, (void *)16000) == 0);
    pthread_barrier_wait(&barrier);
}

static void map_chunks(void)
{
    mallopt(M_MMAP_THRESHOLD, 256 * 1024);
    hold(malloc(40 * MIB));
    CHECK(mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) !=
          MAP_FAILED);
    hold(memalign(64, 41 * MIB));
    hold(memalign(4096, 42 * MIB));
    hold(realloc(memalign(2 * MIB, 43 * MIB), 90 * MIB));
}

// A block that only the foreign memory points at, and more chunks on both sides.
static void move_break(void)
{
    mallopt(M_TRIM_THRESHOLD, 1 << 30); // or malloc trims away what it has just got, and fails
    void **foreign = sbrk(100000);
    memset(foreign, 0x41, 100000);
    foreign[1000] = malloc(777);
    mix(2000);
}

static void *touched(size_t size, int flags)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return memset(pages, 1, size);
}

static void *deepen(void *unused)
{
    char frame[3 * MIB];
    keep(memset(frame, 1, sizeof frame));
    pthread_barrier_wait(&barrier);
    while (pause())
        continue;
    return unused;
}

// 16 MiB in use, 20 MiB freed, 12 MiB anonymous, 8 MiB shared, 3 MiB of stack, and two untouched GiB.
static void fill_parts(void)
{
    static void *volatile blocks[360];
    for (int i = 0; i < 360; i++)
        memset(blocks[i] = malloc(MIB / 10), 1, MIB / 10);
    for (int i = 0; i < 200; i++)
        free(blocks[i]), blocks[i] = NULL;
    touched(12 * MIB, MAP_PRIVATE);
    touched(8 * MIB, MAP_SHARED);
    hold(malloc(1024 * MIB));
    CHECK(mmap(NULL, 1024 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    CHECK(pthread_create(&thread, NULL, deepen, NULL) == 0);
    pthread_barrier_wait(&barrier);
}

// Loses nothing, and is nearly always inside malloc or free.
static void *churn(void *unused)
{
    void *slots[2000] = {0};
    for (unsigned seed = (unsigned)gettid();;) {
        for (int i = 0; i < 2000; i++)
            slots[i] = malloc(1 + (size_t)rand_r(&seed) % (i % 100 ? 120 : 200000));
        for (int i = 0; i < 2000; i++)
            free(slots[i]), slots[i] = NULL;
        keep(slots);
    }
    return unused;
}

// A list that only grows, by up to 16 MiB a second, until it has 256 MiB.
static void *grow(void *unused)
{
    static void **volatile list;
    for (int i = 0; i < 1600000; i++) {
        void **node = malloc(150);
        *node = list;
        list = node;
        if (i % 10 == 0)
            usleep(50);
    }
    return unused;
}

static void overflow(void)
{
    char *block = hold(malloc(5000));
    hold(malloc(5000));
    memset(keep(block), 0x41, 5100);
}

static void loop_fast_bin(void)
{
    void *blocks[9];
    for (int i = 0; i < 9; i++)
        blocks[i] = malloc(40);
    for (int i = 0; i < 9; i++) // seven fill the thread's cache
        free(keep(blocks[i]));
    free(blocks[7]);
}

// As after a large tree is torn down: long fast bins, in no order.
static void scatter_fast_chunks(void)
{
    void **slots = hold(calloc(10 * SLOTS, sizeof *slots));
    for (size_t i = 0; i < 10 * SLOTS; i++) {
        size_t other = (size_t)random() % (i + 1);
        slots[i] = slots[other];
        slots[other] = malloc(1 + i % 120);
    }
    for (size_t i = SLOTS; i < 10 * SLOTS; i++)
        free(slots[i]), slots[i] = NULL;
}

// Loses a block that has a mapping of its own, and keeps the address that follows that mapping.
static void *lose_mapped(void *unused)
{
    char *block = malloc(MIB);
    hold(block + malloc_usable_size(block));
    return unused;
}

static void page_out(void)
{
    void **page = touched(MIB, MAP_PRIVATE);
    *page = malloc(888);
    CHECK(madvise(page, MIB, MADV_PAGEOUT) == 0);
}

static void wait_in_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, 9);
        allow_tracing();
        say("%d", getpid());
        for (;;)
            pause();
    }
}

static int poller = -1;

// One block is known only to epoll, and one only to a page of the heap that no fork gets.
NOINLINE static void hide(void)
{
    size_t page = (size_t)getpagesize();
    void **middle = (void **)hold(memalign(page, 3 * page)) + page / sizeof(void *);
    middle[88] = malloc(555);
    CHECK(madvise(middle, page, MADV_DONTFORK) == 0);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = malloc(666)};
    poller = epoll_create1(0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    explicit_bzero(&event, sizeof event);
}

static void check_childless(void)
{
    sigset_t pending;
    CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGCHLD));
    CHECK(waitpid(-1, NULL, WNOHANG | WUNTRACED) < 0 && errno == ECHILD);
}

static bool answer(const char *command)
{
    if (is(command, "info")) {
#if __GLIBC_PREREQ(2, 33)
        struct mallinfo2 info = mallinfo2();
#else
        struct mallinfo info = mallinfo();
#endif
        say("%zu %zu %zu %zu", (size_t)info.uordblks, (size_t)info.fordblks, (size_t)info.hblkhd,
            (size_t)info.hblks);
    } else if (is(command, "fork")) {
        wait_in_child();
    } else {
        return false;
    }
    return true;
}

int main(void)
{
    ready();
    for (const char *command; (command = next_command());) {
        pthread_t thread;
        if (answer(command))
            continue;
        if (is(command, "mix"))
            mix(3000);
        if (is(command, "threads"))
            mix_in_threads();
        if (is(command, "map"))
            map_chunks();
        if (is(command, "fast"))
            scatter_fast_chunks();
        if (is(command, "neighbour")) // in a thread, which takes its registers and stack with it
            CHECK(pthread_create(&thread, NULL, lose_mapped, NULL) == 0 && pthread_join(thread, NULL) == 0);
        if (is(command, "sbrk"))
            move_break();
        if (is(command, "parts"))
            fill_parts();
        for (int i = 0; is(command, "churn") && i < 3; i++)
            CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
        if (is(command, "overflow"))
            overflow();
        if (is(command, "loop"))
            loop_fast_bin();
        if (is(command, "pageout"))
            page_out();
        if (is(command, "hide"))
            hide();
        if (is(command, "unpoll"))
            CHECK(close(poller) == 0);
        if (is(command, "childless"))
            check_childless();
        say("done");
        if (is(command, "churn alone"))
            churn(NULL);
        if (is(command, "grow"))
            grow(NULL);
    }
}
