// Which pages of a core hold data: the nearest that it has to residency. The kernel leaves a hole in the file
// for a page that was never written. gcore writes zeros instead, and so does a pipe or a plain copy.
// The kernel also writes out all of a shared mapping or a file.
#include "corefile/parts.h"

#include "base/progress.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define BUFFER_BYTES (256 * KIB)

static void add_run(page_runs *runs, uint64_t start, uint64_t end)
{
    if (runs->count && runs->items[runs->count - 1].end >= start)
        runs->items[runs->count - 1].end = end;
    else
        vec_push(runs, (struct page_run){.start = start, .end = end, .kind = RUN_RESIDENT});
}

// The next pages of `segment`, from the address `from`, that are no hole in the file; empty at its end.
static struct range next_extent(const struct core *core, const struct core_segment *segment, uint64_t from)
{
    uint64_t start = segment->range.start, first = from - start, last = segment->held_bytes;
    off_t data = lseek(core->fd, (off_t)(segment->offset + first), SEEK_DATA);
    if (data < 0)
        return (struct range){errno == ENXIO ? start + last : from, start + last};
    off_t hole = lseek(core->fd, data, SEEK_HOLE);
    first = MIN(round_down((uint64_t)data - segment->offset, core->page_bytes), last);
    if (hole > data)
        last = MIN(round_up((uint64_t)hole - segment->offset, core->page_bytes), last);
    return (struct range){start + first, start + last};
}

static bool add_unless_zeros(struct core *core, const struct core_segment *segment, struct range extent,
                             uint8_t *buffer)
{
    static uint8_t zeros[PAGE_BYTES_MAX];
    for (uint64_t at = extent.start, size; at < extent.end; at += size) {
        size = MIN(BUFFER_BYTES, extent.end - at);
        if (!progress_step("reading the core", segment->offset + (at - segment->range.start),
                           (uint64_t)core->info.st_size))
            return false;
        size_t got = core_read_held(core, at, buffer, size);
        for (size_t page = 0; page + core->page_bytes <= got; page += core->page_bytes)
            if (memcmp(buffer + page, zeros, core->page_bytes) != 0)
                add_run(&core->runs, at + page, at + page + core->page_bytes);
    }
    return true;
}

bool core_find_runs(struct core *core)
{
    if (core->has_runs)
        return true;
    off_t first_hole = lseek(core->fd, 0, SEEK_HOLE);
    bool sparse = !core->from_gcore && first_hole >= 0 && first_hole < core->info.st_size;
    scoped_free uint8_t *buffer = xmalloc(BUFFER_BYTES);
    core->runs.count = 0;
    vec_each (segment, &core->segments) {
        bool holes_tell = sparse && !range_find(&core->files, segment->range.start);
        struct range extent = {.end = segment->range.start};
        while (extent.end < segment->range.start + segment->held_bytes) {
            extent = next_extent(core, segment, extent.end);
            if (!holes_tell && !add_unless_zeros(core, segment, extent, buffer))
                return false;
            if (holes_tell && range_bytes(extent))
                add_run(&core->runs, extent.start, extent.end);
        }
    }
    return core->has_runs = true;
}
