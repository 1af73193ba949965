// "cache" keeps 2 MiB. "spike" allocates until it is killed. "fill" takes 16 MiB of shared memory that it
// does not map, and 8 MiB of kernel memory in page tables.
#include "target.h"

#include <fcntl.h>
#include <sys/mman.h>

#define MIB (1UL << 20)

NOINLINE static void fill_cache(void)
{
    for (int i = 0; i < 128; i++)
        keep(memset(malloc(16384), 1, 16384));
}

NOINLINE static void build_report(void)
{
    for (int i = 0; i < 100000; i++)
        keep(memset(malloc(10000), 1, 10000));
}

static void fill_cgroup(void)
{
    CHECK(posix_fallocate(memfd_create("filler", 0), 0, 16 * MIB) == 0);
    size_t page = (size_t)getpagesize(), bytes = page * MIB; // a table has a word for each page
    volatile char *sparse = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(sparse != MAP_FAILED);
    madvise((void *)sparse, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += page / 8 * page)
        CHECK(!sparse[at]);
}

int main(void)
{
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "cache"))
            fill_cache();
        if (is(command, "spike"))
            build_report();
        if (is(command, "fill"))
            fill_cgroup();
    }
}
