// A core's mappings, as /proc/PID/maps would have shown them. The kernel writes a segment for each. gcore
// writes none for what it leaves out, and marks inaccessible memory as readable. Neither records inodes, or
// which mappings are shared.
#include "corefile/parts.h"

#include "memory/space.h"

#include <string.h>

#define PROGRAM_HEADERS_MAX 128
#define VDSO_MAX_BYTES MIB

static void set_permissions(struct mapping *mapping, uint32_t flags)
{
    mapping->readable = flags & PF_R;
    mapping->writable = flags & PF_W;
    mapping->executable = flags & PF_X;
}

static struct mapping mapping_of_file(const struct core_mapped_file *file, struct range range)
{
    return (struct mapping){.start = range.start,
                            .end = range.end,
                            .offset = file->offset + (range.start - file->range.start),
                            .readable = true,
                            .deleted = file->deleted,
                            .path = file->path};
}

static bool starts_with_data(const struct core *core, uint64_t address)
{
    static const uint8_t zeros[PAGE_BYTES_MIN];
    uint8_t page[PAGE_BYTES_MIN];
    return core_read_held(core, address, page, sizeof page) == sizeof page &&
           memcmp(page, zeros, sizeof page) != 0;
}

static const char *name_anonymous(const struct core *core, struct range range)
{
    if (range.start == core_auxiliary(core, AT_SYSINFO_EHDR) && range_bytes(range) <= VDSO_MAX_BYTES)
        return "[vdso]";
    if (range.start >> 63)
        return "[vsyscall]";
    return range_holds(range, core_auxiliary(core, AT_RANDOM)) ? "[stack]" : "";
}

static struct mapping mapping_of_segment(const struct core *core, const struct core_segment *segment)
{
    struct range range = segment->range;
    const struct core_mapped_file *file = range_find(&core->files, range.start);
    struct mapping mapping =
        file ? mapping_of_file(file, range)
             : (struct mapping){.start = range.start, .end = range.end, .path = name_anonymous(core, range)};
    bool is_guard =
        core->from_gcore && !file && segment->flags == PF_R && !starts_with_data(core, range.start);
    set_permissions(&mapping, is_guard ? 0 : segment->flags);
    return mapping;
}

static void merge_lists(struct core *core)
{
    size_t next = 0;
    uint64_t covered = 0;
    for (size_t i = 0; i <= core->segments.count; i++) {
        const struct core_segment *segment = i < core->segments.count ? &core->segments.items[i] : NULL;
        uint64_t limit = segment ? segment->range.start : UINT64_MAX;
        for (; next < core->files.count && core->files.items[next].range.end <= limit; next++) {
            const struct core_mapped_file *file = &core->files.items[next];
            if (file->range.start >= covered)
                covered = vec_push(&core->maps.list, mapping_of_file(file, file->range))->end;
        }
        if (segment)
            covered = vec_push(&core->maps.list, mapping_of_segment(core, segment))->end;
    }
}

// The program headers of the ELF file whose start was mapped last.
struct elf_layout {
    uint64_t bias;
    size_t count;
    Elf64_Phdr loads[PROGRAM_HEADERS_MAX];
};

static void read_layout(const struct core *core, uint64_t start, struct elf_layout *layout)
{
    Elf64_Ehdr header;
    Elf64_Phdr all[PROGRAM_HEADERS_MAX];
    layout->count = 0;
    if (core_read_held(core, start, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return;
    size_t size =
        core_read_held(core, start + header.e_phoff, all, MIN(header.e_phnum, COUNT_OF(all)) * sizeof *all);
    for (size_t i = 0; i < size / sizeof *all; i++)
        if (all[i].p_type == PT_LOAD)
            layout->loads[layout->count++] = all[i];
    layout->bias = layout->count ? start - round_down(layout->loads[0].p_vaddr, core->page_bytes) : 0;
}

// The segment that the loader mapped at `address`, or NULL.
static const Elf64_Phdr *load_at(const struct core *core, const struct elf_layout *layout, uint64_t address)
{
    for (size_t i = layout->count; i-- > 0;) {
        const Elf64_Phdr *load = &layout->loads[i];
        if (range_holds(
                (struct range){round_down(load->p_vaddr, core->page_bytes), load->p_vaddr + load->p_memsz},
                address - layout->bias))
            return load;
    }
    return NULL;
}

// Neighbouring mappings of one file get the same made-up inode. All anonymous shared memory has one name, so
// each such mapping counts as a file of its own.
static void complete_files(struct core *core)
{
    struct elf_layout layout = {0};
    const char *previous = "";
    uint64_t inode = 0;
    vec_each (mapping, &core->maps.list) {
        if (!range_find(&core->files, mapping->start))
            continue;
        bool same_file = strcmp(mapping->path, previous) == 0;
        layout.count = same_file ? layout.count : 0;
        if (!mapping->offset && !load_at(core, &layout, mapping->start))
            read_layout(core, mapping->start, &layout);
        const Elf64_Phdr *load = load_at(core, &layout, mapping->start);
        mapping->shared = !layout.count && !mapping->executable && mapping_is_shared_memory(mapping);
        mapping->inode = inode += !same_file || mapping->shared || !inode;
        if (!range_find(&core->segments, mapping->start))
            set_permissions(mapping, load              ? load->p_flags
                                     : mapping->shared ? PF_R | PF_W
                                     : layout.count    ? 0
                                                       : PF_R);
        previous = mapping->path;
    }
}

void core_list_mappings(struct core *core)
{
    merge_lists(core);
    complete_files(core);
}

void core_name_heap(struct core *core)
{
    uint64_t variable = modules_lookup(core->modules, "__curbrk"), program_break = 0;
    core_read_held(core, variable, &program_break, sizeof program_break);
    vec_each (mapping, &core->maps.list)
        if (range_holds((struct range){mapping->start, mapping->end}, program_break - 1) && !*mapping->path)
            mapping->path = "[heap]";
}
