// What every part of the library uses.
#include "mono/library/library.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct shared_state *shared;
MonoProfilerHandle profiler;
__thread bool in_library;

void *map_memory(void *address, size_t size, int flags, int fd)
{
    return (void *)syscall(SYS_mmap, address, size, PROT_READ | PROT_WRITE, flags, fd, 0L);
}

void release(void *memory, size_t size)
{
    syscall(SYS_munmap, memory, size);
}

void *reserve(size_t size)
{
    void *memory = map_memory(NULL, size, ZEROS, -1);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
