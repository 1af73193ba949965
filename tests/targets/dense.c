// Small blocks that keep coming and going at the same addresses, so that their stretches get shadows.
#include "target.h"

#define BLOCKS 4000

static void *blocks[BLOCKS];

static NOINLINE void fill(void)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        free(keep(calloc(4, 10)));       // @brief
        blocks[i] = malloc(1 + i % 100); // @held
    }
}

static NOINLINE void empty(void)
{
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i]);
}

int main(void)
{
    ready();
    for (const char *command; (command = next_command()); say("done"))
        (is(command, "fill") ? fill : empty)();
}
