// Overwrites our shared region with noise from the seed that it is given, and goes on allocating.
#include "target.h"

static void churn(void)
{
    static void *blocks[500];
    for (size_t i = 0; i < 20000; i++)
        blocks[i * 7 % 500] = realloc(blocks[i * 7 % 500], i % 900 + 1);
}

static void scribble(uint64_t random)
{
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned shift = random % 4 * 20; // small numbers look more like indexes
    while (fgets(line, sizeof line, maps)) {
        char *rest = line;
        uint64_t *word = (uint64_t *)strtoul(rest, &rest, 16), *end = (uint64_t *)strtoul(rest + 1, NULL, 16);
        for (bool ours = strstr(line, "meminspect-region"); ours && word < end; word++)
            random = random * 6364136223846793005 + 1442695040888963407,
            *word = (random ^ random >> 32) >> shift;
    }
    fclose(maps);
}

int main(void)
{
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        churn();
        scribble(strtoul(command, NULL, 10));
        churn();
    }
}
