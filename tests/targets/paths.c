// One leaking line that is reached along several paths: directly, through a wrapper, and in a recursion.
#include "target.h"

#include <sys/mman.h>

static void *volatile last;

NOINLINE static void *xmalloc(size_t size)
{
    return keep(malloc(size));
}

NOINLINE static void store(size_t size)
{
    last = xmalloc(size); // @store
}

NOINLINE static void left(void)
{
    store(3000);
    last = malloc(10); // @left
}

NOINLINE static void right(void)
{
    store(2000);
    last = mmap(NULL, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

NOINLINE static void descend(int levels)
{
    if (levels)
        descend(levels - 1);
    else
        store(1000);
    last = NULL;
}

NOINLINE static void serve(void)
{
    left();
    right();
    descend(5);
    last = malloc(5000); // @serve
}

int main(void)
{
    ready();
    for (const char *command; (command = next_command()); say("done"))
        if (is(command, "serve"))
            serve();
}
