// The back end of `struct memory` for a core file. What the writer left out because a file has it, such as
// code, is read from the module's file.
#include "corefile/core.h"

#include "base/file.h"
#include "corefile/parts.h"
#include "memory/module_holes.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static size_t read_undumped(const struct core *core, uint64_t address, void *buffer, size_t size)
{
    const struct mapping *mapping = maps_find(&core->maps, address);
    if (!mapping || core_is_dumped(core, address) || range_find(&core->gaps.filtered, address))
        return 0;
    size = MIN(size, mapping->end - address);
    memset(buffer, 0, size);
    if (!mapping->inode)
        return size;
    struct module *module = modules_at(core->modules, address);
    if (!module || !module_file(module))
        return 0;
    ssize_t got = pread(module->fd, buffer, size, (off_t)(mapping->offset + (address - mapping->start)));
    return got > 0 ? MIN(size, round_up(address + (size_t)got, core->page_bytes) - address) : 0;
}

static size_t read_bytes(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    for (size_t part = 1; part && done < size; done += part) {
        uint8_t *to = (uint8_t *)buffer + done;
        part = core_read_held(memory->state, address + done, to, size - done)
                   ?: read_undumped(memory->state, address + done, to, size - done);
    }
    return done;
}

// A page of a file always counts as present, so that read_bytes() alone decides whether the file may stand in
// for it.
static struct presence read_presence(const struct memory *memory, uint64_t address, size_t units)
{
    const struct core *core = memory->state;
    struct presence presence = {0};
    const struct mapping *mapping = NULL;
    for (size_t unit = 0; unit < units; unit++, address += PAGE_BYTES_MIN) {
        if (!mapping || address >= mapping->end)
            mapping = maps_find(&core->maps, address);
        if (mapping && (mapping->inode || core_is_dumped(core, mapping->start)))
            presence.resident |= 1ULL << unit;
    }
    return presence;
}

static bool list_runs(const struct memory *memory, struct range range, page_runs *runs)
{
    struct core *core = memory->state;
    if (!core_find_runs(core))
        return false;
    uint64_t start = round_down(range.start, core->page_bytes), end = round_up(range.end, core->page_bytes);
    for (size_t i = vec_count_up_to(&core->runs, end, start); start < end && i < core->runs.count; i++) {
        const struct page_run *run = &core->runs.items[i];
        if (run->start >= end)
            break;
        vec_push(runs, (struct page_run){.start = MAX(run->start, start), .end = MIN(run->end, end)});
    }
    return true;
}

static bool read_mappings(const struct memory *memory, struct maps *maps, struct error *err)
{
    (void)err;
    vec_each (mapping, &((const struct core *)memory->state)->maps.list)
        vec_push(&maps->list, *mapping);
    return true;
}

// A core may also hold code and constants, which say nothing of what was resident.
static bool holds_variables(const struct core *core, const struct mapping *mapping)
{
    const struct module *module = modules_owner_of(core->modules, mapping);
    if (!module || mapping->writable)
        return !mapping->inode || core_is_dumped(core, mapping->end - 1);
    vec_each (segment, &module->segments) {
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W && mapping->end > start &&
            mapping->start < start + segment->p_memsz)
            return true;
    }
    return false;
}

static bool read_usage(const struct memory *memory, struct smaps *smaps, struct error *err)
{
    struct core *core = memory->state;
    if (!core_find_runs(core))
        return error_cancelled(err);
    read_mappings(memory, &smaps->maps, err);
    vec_each (mapping, &smaps->maps.list) {
        scoped_vec page_runs runs = {0};
        struct mapping_usage *usage = vec_push(&smaps->usage, (struct mapping_usage){0});
        if (!(mapping->start >> 63) && holds_variables(core, mapping))
            list_runs(memory, (struct range){mapping->start, mapping->end}, &runs);
        vec_each (run, &runs)
            usage->rss_bytes += run->end - run->start;
        // Which pages of a data file were written is unknown. One page stands for them, so that it is
        // scanned.
        if (mapping->inode && !mapping->shared && !modules_owner_of(core->modules, mapping))
            usage->rss_bytes = MIN(usage->rss_bytes, core->page_bytes);
        usage->anonymous_bytes = mapping->shared ? 0 : usage->rss_bytes;
    }
    return true;
}

static void list_threads(const struct memory *memory, pid_list *tids)
{
    vec_each (thread, &((const struct core *)memory->state)->threads)
        vec_push(tids, thread->tid);
}

static void read_auxiliary(const struct memory *memory, auxiliary_vector *entries)
{
    vec_each (entry, &((const struct core *)memory->state)->auxiliary)
        vec_push(entries, *entry);
}

static bool find_file(const struct memory *memory, const struct file_search *search)
{
    return core_find_file(memory->state, search);
}

static bool is_gone(const struct memory *memory)
{
    (void)memory;
    return false;
}

static void close_core(void *state)
{
    struct core *core = state;
    cleanup_close(&core->fd);
    vec_deinit(&core->segments);
    vec_deinit(&core->note_segments);
    vec_deinit(&core->files);
    free(core->file_note);
    maps_deinit(&core->maps);
    vec_deinit(&core->auxiliary);
    vec_deinit(&core->threads);
    vec_deinit(&core->gaps.filtered);
    vec_deinit(&core->runs);
    free(core);
}

static const struct memory_backend core_backend = {
    .read = read_bytes,
    .presence = read_presence,
    .runs = list_runs,
    .mappings = read_mappings,
    .usage = read_usage,
    .threads = list_threads,
    .auxiliary = read_auxiliary,
    .find_file = find_file,
    .is_gone = is_gone,
    .close = close_core,
};

const struct core *core_of(const struct memory *memory)
{
    return memory->backend == &core_backend ? memory->state : NULL;
}

bool core_recognise(const char *path)
{
    uint8_t magic[8] = {0};
    scoped_close int fd = file_open_regular(path);
    return read(fd, magic, sizeof magic) > 0 &&
           (memcmp(magic, ELFMAG, SELFMAG) == 0 || core_compressor(magic, sizeof magic));
}

static bool read_core(struct core *core, struct error *err)
{
    if (core->fd < 0 || fstat(core->fd, &core->info) != 0)
        return error_set(err, "%s", errno == EINVAL ? "it is no regular file" : strerror(errno));
    return core_read_headers(core, err) && core_read_notes(core, err);
}

bool core_open(struct modules *modules, const char *path, struct error *err)
{
    struct core *core = xmalloc(sizeof *core);
    *core =
        (struct core){.fd = file_open_regular(path), .process = {.dir = -1, .pidfd = -1}, .modules = modules};
    if (!read_core(core, err)) {
        close_core(core);
        return error_wrap(err, "cannot read %s: %s", path, err->cause);
    }
    core_list_mappings(core);
    struct memory memory = {.backend = &core_backend,
                            .state = core,
                            .process = &core->process,
                            .page_bytes = core->page_bytes,
                            .is_saved = true};
    if (!modules_init_on(modules, memory, &core->maps, err))
        return false;
    core_name_heap(core);
    core_find_gaps(core);
    return true;
}
