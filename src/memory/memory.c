#include "memory/memory.h"

#include "base/page.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

void memory_close(struct memory *memory)
{
    if (memory->backend)
        memory->backend->close(memory->state);
    *memory = (struct memory){.process = memory->process};
}

size_t memory_read_some(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    return memory->backend ? memory->backend->read(memory, address, buffer, size) : 0;
}

bool memory_read(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    return memory_read_some(memory, address, buffer, size) == size;
}

char *memory_read_string(const struct memory *memory, uint64_t address, size_t limit)
{
    scoped_free char *text = xcalloc(limit + 1, 1);
    for (size_t used = 0; used < limit && strlen(text) == used;) {
        size_t piece = MIN(limit - used, PAGE_BYTES_MIN - (address + used) % PAGE_BYTES_MIN);
        if (!memory_read(memory, address + used, text + used, piece))
            return NULL;
        used += piece;
    }
    return xstrdup(text);
}

bool memory_write(const struct memory *memory, uint64_t address, const void *buffer, size_t size)
{
    if (memory->backend && memory->backend->write)
        return memory->backend->write(memory, address, buffer, size);
    errno = EBADF;
    return false;
}

struct presence memory_presence(const struct memory *memory, uint64_t address, size_t units)
{
    assert(units <= PRESENCE_UNITS && address % PAGE_BYTES_MIN == 0);
    return memory->backend ? memory->backend->presence(memory, address, units) : (struct presence){0};
}

bool memory_runs(const struct memory *memory, struct range range, page_runs *runs)
{
    return memory->backend && memory->backend->runs(memory, range, runs);
}

static bool refuse_closed(struct error *err)
{
    return error_of_kind(err, ERROR_GONE, "the process has ended");
}

bool memory_mappings(const struct memory *memory, struct maps *maps, struct error *err)
{
    *maps = (struct maps){0};
    return memory->backend ? memory->backend->mappings(memory, maps, err) : refuse_closed(err);
}

bool memory_usage(const struct memory *memory, struct smaps *smaps, struct error *err)
{
    *smaps = (struct smaps){0};
    return memory->backend ? memory->backend->usage(memory, smaps, err) : refuse_closed(err);
}

void memory_threads(const struct memory *memory, pid_list *tids)
{
    if (memory->backend)
        memory->backend->threads(memory, tids);
}

void memory_auxiliary(const struct memory *memory, auxiliary_vector *entries)
{
    if (memory->backend)
        memory->backend->auxiliary(memory, entries);
}

bool memory_find_file(const struct memory *memory, const struct file_search *search)
{
    return memory->backend && memory->backend->find_file(memory, search);
}

bool memory_is_gone(const struct memory *memory)
{
    return !memory->backend || memory->backend->is_gone(memory);
}
