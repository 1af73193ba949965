#include "allocators/search.h"

#include <string.h>

#define SEGMENT_MAX (4 * GIB)
#define STEP_BYTES (64 * KIB)

static struct range range_of(const struct module *module, const Elf64_Phdr *segment)
{
    uint64_t start = round_down(module->bias + segment->p_vaddr, WORD);
    return (struct range){start, start + round_up(MIN(segment->p_memsz, SEGMENT_MAX), WORD)};
}

bool search_variables(struct space *space, const struct module *module, word_visitor *visit, void *context)
{
    vec_each (segment, &module->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
            !space_scan(space, range_of(module, segment), visit, context))
            return false;
    return true;
}

// Not by space_scan(), which passes over the pages of a file that are not resident.
static bool range_has(struct space *space, struct range range, const void *bytes, size_t size)
{
    scoped_free char *buffer = xmalloc(STEP_BYTES + size);
    for (uint64_t at = range.start; at < range.end && maps_find(&space->smaps.maps, at); at += STEP_BYTES) {
        size_t length = MIN(STEP_BYTES + size, range.end - at);
        space_read(space, at, buffer, length);
        if (memmem(buffer, length, bytes, size))
            return true;
    }
    return false;
}

bool search_constants(struct space *space, struct module *module, const void *bytes, size_t size)
{
    uint64_t start, length;
    if (module_section(module, ".rodata", &start, &length))
        return range_has(space, (struct range){start, start + MIN(length, SEGMENT_MAX)}, bytes, size);
    vec_each (segment, &module->segments)
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) &&
            range_has(space, range_of(module, segment), bytes, size))
            return true;
    return false;
}
