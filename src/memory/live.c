#include "memory/live.h"

#include "base/file.h"
#include "base/page.h"
#include "proc/access.h"

#include <fcntl.h>

struct live {
    int fd;
    struct pagemap pagemap; // opened when it is first needed
};

static int fd_of(const struct memory *memory)
{
    return ((const struct live *)memory->state)->fd;
}

static const struct pagemap *pagemap_of(const struct memory *memory, struct error *err)
{
    struct live *live = memory->state;
    return live->pagemap.fd >= 0 || pagemap_open(&live->pagemap, memory->process, err) ? &live->pagemap
                                                                                       : NULL;
}

static size_t read_bytes(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    ssize_t got = pread(fd_of(memory), buffer, size, (off_t)address);
    return got > 0 ? (size_t)got : 0;
}

static bool write_bytes(const struct memory *memory, uint64_t address, const void *buffer, size_t size)
{
    return pwrite(fd_of(memory), buffer, size, (off_t)address) == (ssize_t)size;
}

static struct presence read_presence(const struct memory *memory, uint64_t address, size_t units)
{
    const struct pagemap *pagemap = pagemap_of(memory, ERROR_LOGGED);
    unsigned shift = (unsigned)__builtin_ctzl(memory->page_bytes / PAGE_BYTES_MIN);
    size_t lead = address % memory->page_bytes / PAGE_BYTES_MIN;
    uint64_t entries[PRESENCE_UNITS];
    struct presence presence = {0};
    if (!pagemap || !pagemap_read(pagemap, address, entries, ((lead + units - 1) >> shift) + 1))
        return presence;
    for (size_t unit = 0; unit < units; unit++) {
        uint64_t entry = entries[(lead + unit) >> shift];
        presence.resident |= (uint64_t)((entry & PAGEMAP_PRESENT) != 0) << unit;
        presence.swapped |= (uint64_t)((entry & (PAGEMAP_SWAPPED | PAGEMAP_GUARD)) == PAGEMAP_SWAPPED)
                            << unit;
    }
    return presence;
}

static bool list_runs(const struct memory *memory, struct range range, page_runs *runs)
{
    const struct pagemap *pagemap = pagemap_of(memory, ERROR_LOGGED);
    return pagemap && pagemap_runs(pagemap, range.start, range.end, runs);
}

static bool read_mappings(const struct memory *memory, struct maps *maps, struct error *err)
{
    return maps_read(maps, memory->process, err);
}

static bool read_usage(const struct memory *memory, struct smaps *smaps, struct error *err)
{
    return pagemap_of(memory, err) && smaps_read(smaps, memory->process, err);
}

static void list_threads(const struct memory *memory, pid_list *tids)
{
    process_threads(memory->process, tids);
}

static void read_auxiliary(const struct memory *memory, auxiliary_vector *entries)
{
    size_t size = 0;
    scoped_close int fd = process_open_file(memory->process, "auxv", O_RDONLY);
    scoped_free Elf64_auxv_t *vector = fd < 0 ? NULL : (Elf64_auxv_t *)file_read(fd, MIB, &size);
    for (size_t i = 0; i < size / sizeof *vector; i++)
        vec_push(entries, vector[i]);
}

static bool offer_link(const struct memory *memory, const struct file_search *search, const char *name)
{
    scoped_close int found = process_open_file(memory->process, name, O_PATH);
    return search->offer(search, file_reopen_regular(found));
}

static bool find_file(const struct memory *memory, const struct file_search *search)
{
    const struct mapping *mapping = search->mapping;
    scoped_free char *mapped = mapping ? xasprintf("map_files/%lx-%lx", mapping->start, mapping->end) : NULL;
    scoped_free char *relative = xasprintf("cwd/%s", search->path);
    if (mapped &&
        (offer_link(memory, search, mapped) || (search->is_program && offer_link(memory, search, "exe"))))
        return true;
    if (search->path[0] != '/')
        return offer_link(memory, search, relative);
    // A chroot's paths are shown from our root.
    return search->offer(search, process_open_path(memory->process, search->path)) ||
           search->offer(search, file_open_regular(search->path));
}

// A living address space fails this read; one that is gone reads as empty.
static bool is_gone(const struct memory *memory)
{
    char byte;
    return pread(fd_of(memory), &byte, 1, 0) == 0;
}

static void close_live(void *state)
{
    struct live *live = state;
    cleanup_close(&live->fd);
    pagemap_close(&live->pagemap);
    free(live);
}

static const struct memory_backend live_backend = {
    .read = read_bytes,
    .write = write_bytes,
    .presence = read_presence,
    .runs = list_runs,
    .mappings = read_mappings,
    .usage = read_usage,
    .threads = list_threads,
    .auxiliary = read_auxiliary,
    .find_file = find_file,
    .is_gone = is_gone,
    .close = close_live,
    .is_concurrent = true,
};

bool memory_open(struct memory *memory, const struct process *process, int flags, struct error *err)
{
    *memory = (struct memory){.process = process, .page_bytes = page_bytes()};
    int fd = access_open_memory(process, flags, err);
    if (fd < 0)
        return false;
    struct live *live = memory->state = xmalloc(sizeof *live);
    *live = (struct live){.fd = fd, .pagemap.fd = -1};
    memory->backend = &live_backend;
    return true;
}
