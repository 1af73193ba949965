#include "memory/memory.h"

#include "proc/access.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool memory_open(struct memory *memory, const struct process *process, int flags, struct error *err)
{
    memory->fd = process_open_file(process, "mem", flags);
    if (memory->fd >= 0)
        return true;
    if (errno == EACCES || errno == EPERM || errno == ESRCH || errno == ENOENT)
        return access_explain(process, err);
    return error_errno(err, "cannot open /proc/%d/mem", process->pid);
}

void memory_close(struct memory *memory)
{
    cleanup_close(&memory->fd);
    memory->fd = -1;
}

size_t memory_read_some(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    ssize_t got = pread(memory->fd, buffer, size, (off_t)address);
    return got > 0 ? (size_t)got : 0;
}

bool memory_read(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    return memory_read_some(memory, address, buffer, size) == size;
}

char *memory_read_string(const struct memory *memory, uint64_t address, size_t limit)
{
    scoped_free char *text = xcalloc(limit + 1, 1);
    for (size_t used = 0; used < limit && strlen(text) == used;) {
        size_t piece = MIN(limit - used, PAGE_BYTES - (address + used) % PAGE_BYTES);
        if (!memory_read(memory, address + used, text + used, piece))
            return NULL;
        used += piece;
    }
    return xstrdup(text);
}

bool memory_write(const struct memory *memory, uint64_t address, const void *buffer, size_t size)
{
    return pwrite(memory->fd, buffer, size, (off_t)address) == (ssize_t)size;
}

bool memory_is_gone(const struct memory *memory)
{
    // A living address space fails this read; one that is gone reads as empty.
    char byte;
    return memory->fd < 0 || pread(memory->fd, &byte, 1, 0) == 0;
}
