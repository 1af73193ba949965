// Takes 64 pages past the allocator in the way that a command names, and gives them back at `give`.
#include "target.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>

#define SIZE (64L * getpagesize())
#define USABLE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static char *reserved, *old, *taken;
static pthread_t thread;

static void *idle(void *unused)
{
    return unused;
}

static void take_segment(void)
{
    int id = shmget(IPC_PRIVATE, SIZE - 1, 0600);
    taken = shmat(id, NULL, 0); // @segment
    shmctl(id, IPC_RMID, NULL);
}

static void take(const char *way)
{
    pthread_attr_t small;
    int memfd = memfd_create("taken", 0), zero = open("/dev/zero", O_RDWR),
        self = open("/proc/self/exe", O_RDONLY);
    CHECK(ftruncate(memfd, SIZE) == 0 && pthread_attr_init(&small) == 0);
    pthread_attr_setstacksize(&small, SIZE / 4 * 3);
    pthread_attr_setguardsize(&small, SIZE / 4); // arm64 takes no less
    if (is(way, "memfd"))
        CHECK((taken = mmap(NULL, SIZE, USABLE, MAP_SHARED, memfd, 0)) != MAP_FAILED); // @memfd
    else if (is(way, "zero"))
        taken = mmap(NULL, SIZE, USABLE, MAP_PRIVATE, zero, 0); // @zero
    else if (is(way, "commit"))
        CHECK(mprotect(reserved, 2 * SIZE, USABLE) == 0); // @commit
    else if (is(way, "sbrk"))
        taken = sbrk(SIZE); // @sbrk
    else if (is(way, "brk"))
        CHECK(brk((taken = sbrk(0)) + SIZE) == 0); // @brk
    else if (is(way, "stack"))
        CHECK(pthread_create(&thread, &small, idle, NULL) == 0); // @stack
    else if (is(way, "segment"))
        take_segment();
    // None of these takes memory.
    CHECK(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, self, 0) != MAP_FAILED);
    CHECK(mprotect(old, SIZE, PROT_READ) == 0 && mprotect(old, SIZE, USABLE) == 0);
}

static void give(const char *way)
{
    if (is(way, "commit"))
        CHECK(mprotect(reserved + SIZE, SIZE, PROT_NONE) == 0);
    else if (is(way, "sbrk"))
        CHECK(sbrk(-SIZE) != (void *)-1);
    else if (is(way, "brk"))
        CHECK(brk(taken) == 0);
    else
        CHECK(is(way, "segment") ? shmdt(taken) == 0 : munmap(taken, SIZE) == 0);
}

int main(int argc, char **argv)
{
    reserved = mmap(NULL, 64 * SIZE, PROT_NONE, ANONYMOUS, -1, 0);
    old = mmap(NULL, SIZE, USABLE, ANONYMOUS, -1, 0);
    CHECK(mprotect(reserved, SIZE, USABLE) == 0);
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        free(keep(malloc(10)));
        (is(command, "take") ? take : give)(argv[argc - 1]);
    }
}
