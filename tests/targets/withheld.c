// Loses 10 blocks, and on request keeps the only pointer to another where a core may not have it.
// "corrupt" makes free() abort, and "thread" runs a thread to its end.
#include "target.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#define PAGE ((size_t)getpagesize())

static void **volatile held;

static void **map(int flags, int fd)
{
    void *start = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, flags, fd, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

NOINLINE static void withhold(const char *place)
{
    void **page;
    if (is(place, "mapping")) {
        held = page = map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
        CHECK(madvise(page, PAGE, MADV_DONTDUMP) == 0);
    } else if (is(place, "block")) {
        held = malloc(256 * PAGE);
        page = (void **)(((uintptr_t)held + 8 * PAGE) & -PAGE);
        CHECK(madvise(page, PAGE, MADV_DONTDUMP) == 0);
    } else if (is(place, "file")) {
        int fd = open("shared-file", O_RDWR | O_CREAT, 0600);
        CHECK(ftruncate(fd, PAGE) == 0);
        page = map(MAP_SHARED, fd);
    } else {
        page = map(MAP_SHARED | MAP_ANONYMOUS, -1);
    }
    page[1] = malloc(1000);
}

NOINLINE static void lose(void)
{
    for (int i = 0; i < 10; i++)
        keep(malloc(200));
}

NOINLINE static void corrupt(void)
{
    size_t *block = keep(malloc(5000));
    block[5000 / sizeof *block] = 0; // the next chunk's size
    free(keep(block));
}

static void *end_at_once(void *result)
{
    return result;
}

NOINLINE static void run_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, end_at_once, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

NOINLINE static void scrub(void)
{
    char frame[16 * 1024];
    keep(memset(frame, 0, sizeof frame));
    free(keep(malloc(24)));
}

int main(void)
{
    lose();
    scrub();
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "corrupt"))
            corrupt();
        else if (is(command, "thread"))
            run_thread();
        else
            withhold(command);
        scrub();
    }
}
