// A parent that fills 64 MiB, and on "fork" a child. A command that starts with "child " goes to the child.
#include "target.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MIB (1UL << 20)
#define PAGE ((size_t)getpagesize())
#define HUGE_PAGE (PAGE / 8 * PAGE)
#define FILLED (64 * MIB)
#define THREADS 4
#define HOLES 128

static char *filled, *untouched, *zeros, *huge;
static size_t huge_bytes = 8 * MIB;
static pid_t child;
static int to_child = -1, from_child = -1;

// Between guards, so that it merges with no neighbour.
static char *map(size_t size, int advice)
{
    char *area =
        mmap(NULL, size + 2 * HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(area != MAP_FAILED);
    area += HUGE_PAGE - (uintptr_t)area % HUGE_PAGE;
    CHECK(mprotect(area, size, PROT_READ | PROT_WRITE) == 0);
    madvise(area, size, advice);
    return area;
}

static NOINLINE void write_16(size_t at, size_t size)
{
    memset(filled + at, 2, size); // @sixteen
}

static NOINLINE void write_8(size_t at, size_t size)
{
    for (volatile char *page = filled + 16 * MIB + at; size; size -= PAGE, page += PAGE)
        *page = 3; // @eight
}

// Every thread writes to the same 4 MiB.
static NOINLINE void *race(void *barrier)
{
    pthread_barrier_wait(barrier);
    for (volatile char *page = filled + 24 * MIB; page < filled + 28 * MIB; page += PAGE)
        *page = 4; // @race
    return NULL;
}

static pthread_barrier_t barrier;
static pthread_t threads[THREADS];
static int thread_count;

static void start_threads(int count)
{
    if (!thread_count)
        pthread_barrier_init(&barrier, NULL, THREADS + 1);
    while (thread_count < count)
        CHECK(pthread_create(&threads[thread_count++], NULL, race, &barrier) == 0);
}

static NOINLINE void read_into(void)
{
    int fd = open("/dev/zero", O_RDONLY);
    CHECK(read(fd, filled + 32 * MIB, MIB) == MIB); // @read
    close(fd);
}

// The kernel copies these for us, with no fault.
static void write_through_proc(void)
{
    int fd = open("/proc/self/mem", O_RDWR);
    for (size_t at = 40 * MIB; at < 42 * MIB; at += PAGE)
        CHECK(pwrite(fd, "x", 1, (off_t)(filled + at)) == 1);
    close(fd);
}

static NOINLINE void on_signal(int signal)
{
    memset(filled + 44 * MIB, signal, MIB); // @handler
}

static NOINLINE void write_huge(size_t at)
{
    for (volatile char *page = huge + at; page < huge + huge_bytes; page += huge_bytes / 4)
        *page = 5; // @huge
}

// Leaves holes in the heap, each between two blocks that stay.
static void make_holes(void)
{
    static void *holes[HOLES];
    for (size_t i = 0; i < HOLES; i++) {
        holes[i] = memset(malloc(PAGE), 1, PAGE);
        keep(memset(malloc(PAGE), 1, PAGE));
    }
    for (size_t i = 0; i < HOLES; i++)
        free(keep(holes[i]));
}

static NOINLINE void *fill_holes(size_t size)
{
    void *block = NULL;
    for (size_t i = 0; i < HOLES; i++)
        block = keep(malloc(size)); // @holes
    return block;
}

static void serve(void);

static void start_child(void)
{
    int down[2], up[2];
    CHECK(pipe(down) == 0 && pipe(up) == 0 && (child = fork()) >= 0);
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        allow_tracing();
        CHECK(dup2(down[0], STDIN_FILENO) >= 0 && dup2(up[1], STDOUT_FILENO) >= 0 && close(down[1]) == 0);
        serve();
        _exit(0);
    }
    close(down[0]);
    close(up[1]);
    to_child = down[1];
    from_child = up[0];
}

static void ask_child(const char *command)
{
    char answer[64];
    CHECK(dprintf(to_child, "%s\n", command) > 0 && read(from_child, answer, sizeof answer) > 0);
}

static void reap_child(void)
{
    int status = 0;
    CHECK(close(to_child) == 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void obey(const char *command)
{
    size_t at = 0, size = 0;
    if (sscanf(command, "sixteen %zu %zu", &at, &size) == 2) {
        write_16(at * MIB, size * MIB); // @calls_sixteen
    } else if (sscanf(command, "eight %zu %zu", &at, &size) == 2) {
        write_8(at * MIB, size * MIB);
    } else if (sscanf(command, "fill %zu", &size) == 1) {
        memset(map(size * MIB, MADV_NOHUGEPAGE), 1, size * MIB);
    } else if (sscanf(command, "touch %zu", &at) == 1) {
        memset(untouched + at * MIB, 1, MIB);
        memset(zeros + at * MIB, 1, MIB);
    } else if (is(command, "reserve")) {
        CHECK(mmap(NULL, MIB * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) !=
              MAP_FAILED);
    } else if (is(command, "move")) {
        filled = mremap(filled, FILLED, FILLED, MREMAP_MAYMOVE | MREMAP_FIXED, untouched + 128 * MIB);
        CHECK(filled != MAP_FAILED);
    } else if (is(command, "threads")) {
        start_threads(THREADS / 2);
    } else if (is(command, "race")) {
        start_threads(THREADS);
        pthread_barrier_wait(&barrier);
        while (thread_count)
            pthread_join(threads[--thread_count], NULL);
    } else if (is(command, "read")) {
        read_into();
    } else if (is(command, "proc")) {
        write_through_proc();
    } else if (is(command, "signal")) {
        signal(SIGUSR1, on_signal);
        raise(SIGUSR1); // @raise
    } else if (is(command, "huge")) {
        write_huge(0);
    } else if (is(command, "read huge zeros")) {
        madvise(untouched, 256 * MIB, MADV_HUGEPAGE);
        CHECK(*(volatile char *)untouched == 0);
    } else if (is(command, "second")) {
        write_huge(PAGE);
    } else if (is(command, "make holes")) {
        make_holes();
    } else if (is(command, "fill holes")) {
        keep(fill_holes(PAGE));
    } else if (is(command, "swap")) {
        madvise(filled + 60 * MIB, 4 * MIB, MADV_PAGEOUT);
    } else if (is(command, "fork")) {
        start_child();
        ask_child("where"); // so that it has settled down
    } else if (is(command, "reap")) {
        reap_child();
    } else if (strncmp(command, "child ", 6) == 0) {
        ask_child(command + 6);
    } else {
        CHECK(is(command, "where"));
    }
}

static void serve(void)
{
    for (const char *command; (command = next_command());) {
        obey(command);
        say("%d %p %p %p %p", child, filled, untouched, zeros, huge);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1 && is(argv[1], "huge")) // four huge pages, whatever their size
        huge_bytes = 4 * HUGE_PAGE;
    filled = memset(map(FILLED, MADV_NOHUGEPAGE), 1, FILLED);
    huge = memset(map(huge_bytes, MADV_HUGEPAGE), 1, huge_bytes);
    untouched = map(256 * MIB, MADV_NOHUGEPAGE);
    zeros = map(4 * MIB, MADV_NOHUGEPAGE);
    for (volatile char *page = zeros; page < zeros + 4 * MIB; page += PAGE)
        CHECK(*page == 0);
    ready();
    serve();
    return 0;
}
