// Allocates in a known shape, a step every millisecond, from one of the commands in take_step() until the
// next command. `rest` does nothing more. The shapes follow the clock, so a loaded machine does not bend
// them.
#include "target.h"

#include <poll.h>
#include <pthread.h>
#include <time.h>

#define LEAK_BYTES 1000 // a step: 1,000,000 bytes a second
#define CACHE_STEPS 100
#define OLD_BLOCKS 20000

static void *old[OLD_BLOCKS];

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void *touch(void *block, size_t size)
{
    return keep(memset(block, 1, size));
}

NOINLINE static void leak(void)
{
    touch(malloc(LEAK_BYTES), LEAK_BYTES); // @leak
}

NOINLINE static void fill_cache(uint64_t step)
{
    if (step < CACHE_STEPS)
        touch(malloc(20000), 20000); // @cache
}

NOINLINE static void *request(size_t size)
{
    return keep(malloc(size)); // @request
}

// One stack holds a buffer whose size swings by megabytes, and loses 16 bytes a step.
NOINLINE static void hide_a_leak(uint64_t step)
{
    static void *buffer;
    const size_t sizes[] = {1000000 + step / 130 * 2654435761 % 9000000, 16};
    for (volatile int i = 0; i < 2; i++) {
        void *block = request(sizes[i]);
        if (!i)
            free(buffer), buffer = block;
    }
}

NOINLINE static void replace(uint64_t step)
{
    free(old[step % OLD_BLOCKS]);
    old[step % OLD_BLOCKS] = touch(malloc(4000), 4000); // @replace
}

// Appends 4,000 bytes to a buffer that doubles when it is full. If `clears`, new room is resident at once.
NOINLINE static void append(bool clears)
{
    static char *buffer;
    static size_t size, capacity;
    if (size == capacity) {
        capacity = capacity ? 2 * capacity : 256000;
        buffer = keep(realloc(buffer, capacity)); // @append
        if (clears)
            touch(buffer + size, capacity - size);
    }
    touch(buffer + size, 4000);
    size += 4000;
}

// As replace(), but too slowly for RSS to tell it from a leak.
NOINLINE static void replace_slowly(uint64_t step)
{
    free(old[step % OLD_BLOCKS]);
    old[step % OLD_BLOCKS] = touch(malloc(200), 200); // @slowly
}

// Holds 30 MB for 60 ms in every 500, and gives them back to the kernel. It has a thread of its own: on a
// busy machine the page faults take so long that a leak in the same thread would rise in steps.
NOINLINE static void *spike(void *unused)
{
    for (usleep(100000);; usleep(440000)) {
        void *report = touch(malloc(40000000), 30000000); // @spike
        usleep(60000);
        free(report);
    }
    return unused;
}

static void take_step(const char *shape, uint64_t step)
{
    free(keep(malloc(500))); // @churn
    if (is(shape, "leak") || is(shape, "spike"))
        leak();
    if (is(shape, "append") || is(shape, "append-cleared"))
        append(is(shape, "append-cleared"));
    if (is(shape, "replace-slowly"))
        replace_slowly(step);
    if (is(shape, "cache"))
        fill_cache(step);
    if (is(shape, "hidden"))
        hide_a_leak(step);
    if (is(shape, "replace"))
        replace(step);
}

int main(int argc, char **argv)
{
    bool holes = argc > 1 && is(argv[1], "holes"), full = argc > 1 && is(argv[1], "full");
    for (size_t i = 0; (full || holes) && i < OLD_BLOCKS; i++)
        old[i] = touch(malloc(4000), 4000);
    for (size_t i = 0; holes && i < OLD_BLOCKS; i += 2)
        free(old[i]);
    ready();
    for (const char *shape; (shape = next_command());) {
        if (is(shape, "rename"))
            memset(argv[1], 'x', strlen(argv[1]));
        if (is(shape, "spike"))
            CHECK(pthread_create(&(pthread_t){0}, NULL, spike, NULL) == 0);
        say("ok");
        for (uint64_t began = now_ms(), step = 0; !poll(&(struct pollfd){.events = POLLIN}, 1, 1);)
            while (!is(shape, "rest") && step < now_ms() - began)
                take_step(shape, step++);
    }
}
