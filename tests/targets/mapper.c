// Anonymous mappings, one step for each command.
#include "target.h"

#include <sys/mman.h>

#define PAGE sysconf(_SC_PAGESIZE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

int main(void)
{
    char *area = NULL, *grown = NULL;
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "map")) {
            area = mmap(NULL, 100 * PAGE, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0); // @area
            grown = mmap(NULL, 10 * PAGE - 1, PROT_READ, ANONYMOUS, -1, 0);          // @small
            CHECK(mmap(NULL, 1 << 30, PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED);
            CHECK(mmap(NULL, 1UL << 60, PROT_READ, ANONYMOUS, -1, 0) == MAP_FAILED && errno == ENOMEM);
            keep(malloc(10 << 20)); // @block
        } else if (is(command, "cut")) {
            CHECK(munmap(area, 10 * PAGE) == 0 && munmap(area + 50 * PAGE, 10 * PAGE) == 0);
            CHECK(munmap(area + 20 * PAGE + 1, PAGE) == -1 && errno == EINVAL);
            CHECK(mmap(area + 95 * PAGE, 5 * PAGE, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
        } else if (is(command, "grow")) {
            CHECK(mremap(grown, 10 * PAGE, 1UL << 60, MREMAP_MAYMOVE) == MAP_FAILED);
            grown = mremap(grown, 10 * PAGE, 5000 * PAGE, MREMAP_MAYMOVE); // @grown
        } else {
            CHECK(munmap(area + 10 * PAGE, 40 * PAGE) == 0 && munmap(area + 60 * PAGE, 40 * PAGE) == 0);
            CHECK(munmap(grown, 5000 * PAGE) == 0);
        }
    }
}
