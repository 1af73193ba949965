#include "plain_memory.h"

#include "base/page.h"

#include <string.h>

typedef VEC(struct plain_region) region_list;

static const struct plain_region *region_at(const struct memory *memory, uint64_t address)
{
    vec_each (region, (const region_list *)memory->state)
        if (address - region->start < region->size)
            return region;
    return NULL;
}

static size_t read_bytes(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    for (const struct plain_region *region; done < size && (region = region_at(memory, address + done));) {
        uint64_t offset = address + done - region->start, part = MIN(size - done, region->size - offset);
        memcpy((char *)buffer + done, (const char *)region->bytes + offset, part);
        done += part;
    }
    return done;
}

static struct presence read_presence(const struct memory *memory, uint64_t address, size_t units)
{
    struct presence presence = {0};
    for (size_t unit = 0; unit < units; unit++) {
        const struct plain_region *region = region_at(memory, address + unit * PAGE_BYTES_MIN);
        if (region)
            *(region->swapped ? &presence.swapped : &presence.resident) |= 1ULL << unit;
    }
    return presence;
}

static bool list_runs(const struct memory *memory, struct range range, page_runs *runs)
{
    vec_each (region, (const region_list *)memory->state) {
        struct page_run run = {.start = MAX(region->start, round_down(range.start, PAGE_BYTES_MIN)),
                               .end = MIN(region->start + region->size, round_up(range.end, PAGE_BYTES_MIN)),
                               .kind = region->swapped ? RUN_SWAPPED : RUN_RESIDENT};
        if (run.start < run.end)
            vec_push(runs, run);
    }
    return true;
}

static bool read_mappings(const struct memory *memory, struct maps *maps, struct error *err)
{
    (void)err;
    vec_each (region, (const region_list *)memory->state)
        vec_push(&maps->list, (struct mapping){.start = region->start,
                                               .end = region->start + region->size,
                                               .inode = region->path && *region->path == '/',
                                               .readable = true,
                                               .writable = true,
                                               .executable = region->executable,
                                               .path = region->path ?: ""});
    return true;
}

static bool read_usage(const struct memory *memory, struct smaps *smaps, struct error *err)
{
    vec_each (region, (const region_list *)memory->state) {
        uint64_t resident = region->swapped ? 0 : region->size;
        vec_push(&smaps->usage, (struct mapping_usage){.rss_bytes = resident,
                                                       .anonymous_bytes = resident,
                                                       .swap_bytes = region->size - resident});
    }
    return read_mappings(memory, &smaps->maps, err);
}

static void no_threads(const struct memory *memory, pid_list *tids)
{
    (void)memory, (void)tids;
}

static void no_auxiliary(const struct memory *memory, auxiliary_vector *entries)
{
    (void)memory, (void)entries;
}

static bool no_file(const struct memory *memory, const struct file_search *search)
{
    (void)memory, (void)search;
    return false;
}

static bool never_gone(const struct memory *memory)
{
    (void)memory;
    return false;
}

static void close_regions(void *regions)
{
    vec_deinit((region_list *)regions);
    free(regions);
}

static const struct memory_backend backend = {
    .read = read_bytes,
    .presence = read_presence,
    .runs = list_runs,
    .mappings = read_mappings,
    .usage = read_usage,
    .threads = no_threads,
    .auxiliary = no_auxiliary,
    .find_file = no_file,
    .is_gone = never_gone,
    .close = close_regions,
};

struct memory plain_memory_open(const struct plain_region *regions, size_t count)
{
    static const struct process nobody = {.dir = -1, .pidfd = -1};
    region_list *list = xcalloc(1, sizeof *list);
    for (size_t i = 0; i < count; i++)
        vec_push(list, regions[i]);
    return (struct memory){
        .backend = &backend, .state = list, .process = &nobody, .page_bytes = PAGE_BYTES_MIN};
}

void plain_modules_init(struct modules *modules, const struct plain_region *regions, size_t count)
{
    if (!modules_init_on(modules, plain_memory_open(regions, count), NULL, ERROR_LOGGED))
        abort();
}

struct module *plain_module_add(struct modules *modules, const char *path, struct range range)
{
    struct module *module = modules_intern(
        modules, &(struct module){.path = (char *)path, .start = range.start, .end = range.end});
    module->searched = module->opened = true;
    vec_push(&module->segments, (Elf64_Phdr){.p_type = PT_LOAD,
                                             .p_flags = PF_R | PF_W,
                                             .p_vaddr = range.start,
                                             .p_filesz = range_bytes(range),
                                             .p_memsz = range_bytes(range)});
    return *vec_push(&modules->loaded, module);
}

void plain_module_define(struct module *module, const char *name, uint64_t address, bool function)
{
    Elf64_Sym symbol = {.st_info = ELF64_ST_INFO(STB_GLOBAL, function ? STT_FUNC : STT_OBJECT),
                        .st_shndx = 1,
                        .st_value = address,
                        .st_size = WORD};
    symtab_add(&module->symtab, &symbol, name);
}
