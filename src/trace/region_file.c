#include "trace/region_file.h"

#include "base/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool region_file_open(struct region_file *file, int fd, uint64_t offset, const struct region_layout *layout,
                      struct error *err)
{
    *file = (struct region_file){.fd = fd, .offset = offset, .layout = *layout};
    // A file that could shrink under our mapping would let the target kill us with SIGBUS.
    struct stat info;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &info) != 0 ||
        (uint64_t)info.st_size < offset + layout->size)
        return error_set(err, "the agent's region is not one that we made");
    void *head = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (head == MAP_FAILED)
        return error_errno(err, "cannot map the agent's region");
    file->head = head;
    return true;
}

void region_file_close(struct region_file *file)
{
    if (file->head)
        munmap((void *)file->head, PAGE_BYTES);
    cleanup_close(&file->fd);
    *file = (struct region_file){.fd = -1};
}

void region_read(const struct region_file *file, uint64_t offset, void *buffer, size_t size)
{
    if (pread(file->fd, buffer, size, (off_t)(file->offset + offset)) != (ssize_t)size)
        memset(buffer, 0, size);
}

void region_write(const struct region_file *file, uint64_t offset, const void *buffer, size_t size)
{
    if (pwrite(file->fd, buffer, size, (off_t)(file->offset + offset)) != (ssize_t)size)
        file->head->usage.dropped++; // out of memory: the figures must not pass for complete
}

void region_clear(const struct region_file *file, uint64_t offset, uint64_t size)
{
    fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(file->offset + offset),
              (off_t)size);
}

struct region_usage region_usage(const struct region_file *file)
{
    struct region_usage usage = file->head->usage;
    const struct region_layout *layout = &file->layout;
    usage.modules = MIN(usage.modules, REGION_MODULES);
    usage.sites = (uint32_t)MIN(usage.sites + 1UL, layout->site_count);
    usage.frames = MIN(usage.frames, layout->frame_count);
    usage.nodes = (uint32_t)MIN((uint64_t)usage.nodes + REGION_ROOTS, layout->node_count);
    usage.shadows = (uint32_t)MIN(usage.shadows + 1UL, layout->shadow_count);
    usage.lanes = MIN(usage.lanes, layout->lane_count);
    usage.ranges = MIN(usage.ranges, REGION_RANGES);
    return usage;
}

void region_used_arrays(const struct region_file *file, struct region_part parts[REGION_ARRAYS])
{
    const struct region_layout *layout = &file->layout;
    struct region_usage usage = region_usage(file);
    const struct region_part used[REGION_ARRAYS] = {
        {layout->sites, usage.sites * sizeof(struct site)},
        {layout->longest, usage.sites * sizeof(uint32_t)},
        {layout->frames, usage.frames * sizeof(uint64_t)},
        {layout->lanes, usage.lanes * sizeof(struct lane)},
        {layout->nodes, usage.nodes * sizeof(struct node)},
        {layout->blocks, usage.nodes * (NODE_SLOTS * sizeof(struct block))},
        {layout->shadows, usage.shadows * SHADOW_BYTES},
    };
    memcpy(parts, used, sizeof used);
}

uint64_t region_resident_bytes(const struct region_file *file)
{
    struct stat info;
    if (fstat(file->fd, &info) == 0 && (uint64_t)info.st_size == file->offset + file->layout.size)
        return (uint64_t)info.st_blocks * 512;
    // One region of a family.
    uint64_t bytes = 0;
    off_t end = (off_t)(file->offset + file->layout.size);
    for (off_t hole = (off_t)file->offset, data;
         (data = lseek(file->fd, hole, SEEK_DATA)) >= 0 && data < end;) {
        hole = lseek(file->fd, data, SEEK_HOLE);
        if (hole <= data)
            break;
        bytes += (uint64_t)(MIN(hole, end) - data);
    }
    return bytes;
}
