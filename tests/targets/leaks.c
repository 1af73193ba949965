// Known leaks. A test finds each line by the tag in its comment.
#include "target.h"

#include <malloc.h>

static void *held[1000];
static void (*volatile saved_free)(void *);

static inline __attribute__((always_inline)) void *inlined_helper(void)
{
    return keep(malloc(300)); // @inlined
}

NOINLINE static void *xmalloc(size_t size)
{
    return keep(malloc(size));
}

NOINLINE static void *pool_get(size_t size)
{
    return keep(malloc(size)); // @pool_get
}

NOINLINE static void leak(void)
{
    for (int i = 0; i < 1000; i++)
        held[i] = malloc(100); // @small
    for (int i = 0; i < 10; i++)
        keep(calloc(64, 1024)); // @large
    keep(inlined_helper());     // @calls_inlined
    keep(xmalloc(77));          // @wrapped
    keep(pool_get(55));         // @skipped
}

NOINLINE static void fragment(void)
{
    static void *blocks[20000];
    for (int i = 0; i < 20000; i++)
        memset(blocks[i] = malloc(2000), 1, 2000);
    for (int i = 0; i < 19999; i++)
        free(blocks[i]);
}

int main(void)
{
    void *older = malloc(4096);
    saved_free = free;
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "leak"))
            leak(); // @main
        for (int i = 0; is(command, "release") && i < 1000; i++)
            free(held[i]);
        for (int i = 0; is(command, "balanced") && i < 5000; i++)
            saved_free(malloc(200)); // @balanced
        for (int i = 0; is(command, "mapped") && i < 400; i++)
            keep(malloc(200000)); // @mapped
        if (is(command, "older"))
            free(older), older = NULL;
        if (is(command, "fragment"))
            fragment();
        if (is(command, "crash"))
            *(volatile int *)keep(NULL) = 1;
        if (is(command, "exit"))
            exit(7);
        if (is(command, "exec"))
            execl("/bin/cat", "cat", NULL);
    }
}
