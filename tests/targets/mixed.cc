// Uses several allocators at once. Each argument names one as LIBRARY:ALLOCATE:FREE. Every allocator holds
// the only pointers to the next one's blocks, and the last to the first's.
//   lose   drops the second half of each chain
#include "target.h"

#include <dlfcn.h>
#include <new>

#define ALLOCATORS_MAX 4
#define CHAINS 100
#define LENGTH 12 // which any number of allocators divides
#define SPACERS 40

struct Link {
    virtual ~Link() = default;
    Link *next = nullptr;
    char payload[104] = {};
};

static struct {
    void *(*allocate)(size_t, int);
    void (*release)(void *, int);
} allocators[ALLOCATORS_MAX];
static int count;
static Link *chains[CHAINS];
static void *spacers[CHAINS * LENGTH * SPACERS];

static void load(char *argument)
{
    void *library = dlopen(strtok(argument, ":"), RTLD_NOW);
    CHECK(library && count < ALLOCATORS_MAX);
    auto &allocator = allocators[count++];
    allocator.allocate = (decltype(allocator.allocate))dlsym(library, strtok(nullptr, ":"));
    allocator.release = (decltype(allocator.release))dlsym(library, strtok(nullptr, ":"));
    CHECK(allocator.allocate && allocator.release);
}

// The spacers are freed, so that the links pin memory in every heap.
NOINLINE static void fill()
{
    for (int i = 0; i < CHAINS * LENGTH; i++) {
        auto allocate = allocators[i % count].allocate;
        auto link = new (allocate(sizeof(Link), 0)) Link;
        link->next = chains[i / LENGTH];
        chains[i / LENGTH] = link;
        for (int j = 0; j < SPACERS; j++)
            spacers[i * SPACERS + j] = memset(allocate(sizeof(Link), 0), 1, sizeof(Link));
    }
    for (int i = 0; i < CHAINS * LENGTH * SPACERS; i++) {
        allocators[i / SPACERS % count].release(spacers[i], 0);
        spacers[i] = nullptr;
    }
}

NOINLINE static void lose()
{
    for (Link *link : chains) {
        for (int i = 1; i < LENGTH / 2; i++)
            link = link->next;
        link->next = nullptr;
    }
}

NOINLINE static void scrub()
{
    char frame[16 * 1024];
    keep(memset(frame, 0, sizeof frame));
}

int main(int argc, char **argv)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (int i = 1; i < argc; i++)
        load(argv[i]);
    fill();
    for (ready(); next_command(); say("done")) {
        lose();
        scrub();
    }
}
