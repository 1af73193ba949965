// Moves its code to anonymous memory, as servers do to put it on huge pages. For -z noseparate-code, under
// which the ELF header is in the same segment.
#include "target.h"

#include <sys/mman.h>

extern char __executable_start[], etext[];

static void move_code(void)
{
    size_t size = ((size_t)(etext - __executable_start) + 4095) / 4096 * 4096;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(copy != MAP_FAILED);
    memcpy(copy, __executable_start, size);
    CHECK(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0);
    CHECK(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, __executable_start) != MAP_FAILED);
}

int main(void)
{
    move_code();
    for (ready(); next_command(); say("done"))
        keep(malloc(1000)); // @leak
}
