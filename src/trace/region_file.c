#include "trace/region_file.h"

#include "base/memory.h"
#include "base/page.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHILDREN_BYTES_MAX (256 * MIB)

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
    void *head = mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (head == MAP_FAILED)
        return error_errno(err, "cannot map the agent's region");
    file->head = head;
    file->in_family = (uint64_t)info.st_size > region_offset(layout, 1);
    file->prepaid = region_read_budget(file).prepaid;
    return true;
}

void region_file_close(struct region_file *file)
{
    if (file->head)
        munmap((void *)file->head, page_bytes());
    cleanup_close(&file->fd);
    *file = (struct region_file){.fd = -1};
}

// The fences keep all our accesses to the region in the order in which they are written.
void region_read(const struct region_file *file, uint64_t offset, void *buffer, size_t size)
{
    atomic_thread_fence(memory_order_seq_cst);
    if (pread(file->fd, buffer, size, (off_t)(file->offset + offset)) != (ssize_t)size)
        memset(buffer, 0, size);
    atomic_thread_fence(memory_order_seq_cst);
}

void region_write(const struct region_file *file, uint64_t offset, const void *buffer, size_t size)
{
    if (pwrite(file->fd, buffer, size, (off_t)(file->offset + offset)) != (ssize_t)size)
        file->head->usage.dropped++; // out of memory: the figures must not pass for complete
    atomic_thread_fence(memory_order_seq_cst);
}

void region_clear(const struct region_file *file, uint64_t offset, uint64_t size)
{
    fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(file->offset + offset),
              (off_t)size);
    if (file->prepaid)
        fallocate(file->fd, FALLOC_FL_KEEP_SIZE, (off_t)(file->offset + offset), (off_t)size);
}

static off_t budget_offset(const struct region_file *file)
{
    return (off_t)(file->in_family ? offsetof(struct family, budget)
                                   : file->offset + offsetof(struct region, budget));
}

struct budget region_read_budget(const struct region_file *file)
{
    struct budget budget;
    return pread(file->fd, &budget, sizeof budget, budget_offset(file)) == sizeof budget ? budget
                                                                                         : (struct budget){0};
}

// The agent keeps changing its own word, so we write our words one at a time.
static void write_budget_word(const struct region_file *file, size_t offset, uint64_t value)
{
    if (pwrite(file->fd, &value, sizeof value, budget_offset(file) + (off_t)offset) != sizeof value)
        file->head->usage.dropped++;
}

void region_write_budget(const struct region_file *file, const struct budget *budget)
{
    if (pwrite(file->fd, budget, sizeof *budget, budget_offset(file)) != sizeof *budget)
        file->head->usage.dropped++;
}

void region_grant(const struct region_file *file, uint64_t bytes)
{
    write_budget_word(file, offsetof(struct budget, for_children),
                      file->in_family ? MIN(bytes / 4 * 3, CHILDREN_BYTES_MAX) : 0);
    write_budget_word(file, offsetof(struct budget, granted), region_read_budget(file).returned + bytes);
}

void region_set_most_bytes(const struct region_file *file, uint64_t bytes)
{
    write_budget_word(file, offsetof(struct budget, most_bytes), bytes);
}

void region_return(const struct region_file *file, uint64_t bytes)
{
    struct budget budget = region_read_budget(file);
    write_budget_word(file, offsetof(struct budget, returned), MIN(budget.returned + bytes, budget.drawn));
}

void region_prepay(struct region_file *file)
{
    if (fallocate(file->fd, FALLOC_FL_KEEP_SIZE, (off_t)file->offset, (off_t)file->layout.size) != 0)
        return;
    file->prepaid = true;
    write_budget_word(file, offsetof(struct budget, prepaid), true);
    region_grant(file, file->layout.memory_limit);
}

uint64_t region_held_bytes(const struct region_file *file)
{
    return file->layout.fixed_bytes + REGION_BASE_BYTES +
           MIN(file->head->usage.drawn_bytes, file->layout.memory_limit);
}

struct region_usage region_usage(const struct region_file *file)
{
    struct region_usage usage = file->head->usage;
    const struct region_layout *layout = &file->layout;
    usage.modules = MIN(usage.modules, layout->module_count);
    usage.sites = (uint32_t)MIN(usage.sites + 1UL, layout->site_count);
    usage.frames = MIN(usage.frames, layout->frame_count);
    usage.nodes = (uint32_t)MIN((uint64_t)usage.nodes + layout_first_node(layout), layout->node_count);
    usage.shadows = (uint32_t)MIN(usage.shadows + 1UL, layout->shadow_count);
    usage.thread_buffers = MIN(usage.thread_buffers, layout->thread_buffer_count);
    usage.ranges = MIN(usage.ranges, layout->range_count);
    return usage;
}

void region_used_arrays(const struct region_file *file, struct region_part parts[REGION_ARRAYS])
{
    const struct region_layout *layout = &file->layout;
    struct region_usage usage = region_usage(file);
    const struct region_part used[REGION_ARRAYS] = {
        {layout->chains, layout->chain_count * sizeof(uint32_t)},
        {layout->modules, usage.modules * sizeof(struct region_module)},
        {layout->ranges, usage.ranges * sizeof(struct mapped_range)},
        {layout->sites, usage.sites * sizeof(struct site)},
        {layout->longest, usage.sites * sizeof(uint32_t)},
        {layout->peaks, usage.sites * sizeof(struct site_peak)},
        {layout->frames, usage.frames * sizeof(uint64_t)},
        {layout->thread_buffers, usage.thread_buffers * sizeof(struct thread_buffer)},
        {layout->nodes, usage.nodes * sizeof(struct node)},
        {layout->blocks, usage.nodes * (NODE_SLOTS * sizeof(struct block))},
        {layout->shadows, usage.shadows * SHADOW_BYTES},
    };
    memcpy(parts, used, sizeof used);
}

uint64_t region_resident_bytes(const struct region_file *file)
{
    struct stat info;
    if (!file->in_family && !file->prepaid && fstat(file->fd, &info) == 0)
        return (uint64_t)info.st_blocks * 512;
    // One region of a family. A page that is prepaid is a hole until the agent touches it.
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
