// The ELF header and the segments of a core file.
#include "corefile/parts.h"

#include <string.h>
#include <unistd.h>

#define SEGMENTS_MAX (1U << 21)
#define USER_ADDRESSES_END (1ULL << 57)
#define KERNEL_PAGES_MAX_BYTES MIB // [vsyscall] lies in the kernel's half

bool core_read_at(const struct core *core, uint64_t offset, void *buffer, size_t size)
{
    return pread(core->fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

size_t core_read_held(const struct core *core, uint64_t address, void *buffer, size_t size)
{
    const struct core_segment *segment = range_find(&core->segments, address);
    uint64_t into = segment ? address - segment->range.start : 0;
    if (!segment || into >= segment->held_bytes)
        return 0;
    ssize_t got =
        pread(core->fd, buffer, MIN(size, segment->held_bytes - into), (off_t)(segment->offset + into));
    return (size_t)MAX(got, 0);
}

bool core_is_dumped(const struct core *core, uint64_t address)
{
    const struct core_segment *segment = range_find(&core->segments, address);
    return segment && address - segment->range.start < segment->dumped_bytes;
}

const char *core_compressor(const uint8_t *bytes, size_t size)
{
    static const struct {
        const char *program, *magic;
    } formats[] = {{"zstd", "\x28\xb5\x2f\xfd"},
                   {"lz4", "\x04\x22\x4d\x18"},
                   {"xz", "\xfd\x37\x7a\x58\x5a"},
                   {"gzip", "\x1f\x8b"},
                   {"bzip2", "BZh"}};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (size >= strlen(formats[i].magic) &&
            memcmp(bytes, formats[i].magic, strlen(formats[i].magic)) == 0)
            return formats[i].program;
    return NULL;
}

static bool refuse_cut(struct error *err)
{
    return error_set(err, "it is cut short within its headers") ||
           error_remedy(err, "raise `ulimit -c`, or make room on the disk, and dump it again");
}

static bool read_header(const struct core *core, Elf64_Ehdr *header, struct error *err)
{
    ssize_t got = pread(core->fd, header, sizeof *header, 0);
    const char *compressor = core_compressor(header->e_ident, (size_t)MAX(got, 0));
    if (compressor)
        return error_set(err, "it is compressed with %s", compressor) ||
               error_remedy(err,
                            "unpack it first: `%s -dc FILE > core`, or for one that systemd keeps, "
                            "`coredumpctl dump PID -o core`",
                            compressor);
    if (got < SELFMAG || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return error_set(err, "it is no ELF file");
    if (got != sizeof *header)
        return refuse_cut(err);
    bool little_endian = header->e_ident[EI_DATA] == ELFDATA2LSB;
    if (little_endian && header->e_type != ET_CORE)
        return error_set(err, "it is a program or a library, not a core file") ||
               error_remedy(err, "name the core alone; its program is found by build ID");
    if (!little_endian || header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != CPU_ELF_MACHINE)
        return error_set(err, "it is not from a " CPU_NAME " program") ||
               error_remedy(err, "meminspect reads only the cores of the processor that it was built for");
    return header->e_phentsize == sizeof(Elf64_Phdr) || error_set(err, "its ELF header is damaged");
}

// With PN_XNUM the count is in a section header, at the end of the file. If that is cut off, the kernel's
// notes, which follow the program headers at once, still tell.
static uint64_t count_segments(const struct core *core, const Elf64_Ehdr *header)
{
    Elf64_Shdr section;
    Elf64_Phdr first;
    if (header->e_phnum != PN_XNUM)
        return header->e_phnum;
    if (header->e_shoff && core_read_at(core, header->e_shoff, &section, sizeof section))
        return section.sh_info;
    return core_read_at(core, header->e_phoff, &first, sizeof first) && first.p_type == PT_NOTE
               ? (first.p_offset - header->e_phoff) / sizeof first
               : 0;
}

static bool is_possible(const Elf64_Phdr *load)
{
    uint64_t end = load->p_vaddr + load->p_memsz;
    return (load->p_vaddr | load->p_memsz) % PAGE_BYTES_MIN == 0 && end > load->p_vaddr &&
           load->p_filesz <= load->p_memsz &&
           (end <= USER_ADDRESSES_END || (load->p_vaddr >> 63 && load->p_memsz <= KERNEL_PAGES_MAX_BYTES));
}

static bool add_segment(struct core *core, const Elf64_Phdr *segment, range_list *extents, struct error *err)
{
    uint64_t size = (uint64_t)core->info.st_size;
    if (segment->p_type != PT_NOTE && (segment->p_type != PT_LOAD || !segment->p_memsz))
        return true;
    if (segment->p_offset > INT64_MAX || segment->p_filesz > INT64_MAX - segment->p_offset ||
        (segment->p_type == PT_LOAD && !is_possible(segment)))
        return error_set(err, "it is damaged: the segment at %#lx is impossible", segment->p_vaddr);
    uint64_t end = segment->p_offset + segment->p_filesz,
             held = MIN(end, size) - MIN(segment->p_offset, size);
    if (segment->p_filesz) {
        vec_push(extents, (struct range){segment->p_offset, end});
        core->gaps.cut_bytes = MAX(core->gaps.cut_bytes, end - MIN(end, size));
    }
    if (segment->p_type == PT_NOTE) {
        vec_push(&core->note_segments,
                 (struct core_note){.offset = segment->p_offset, .size = (uint32_t)MIN(held, UINT32_MAX)});
        return true;
    }
    core->from_gcore = segment->p_align < PAGE_BYTES_MIN; // the kernel starts each segment on a page
    vec_push(&core->segments,
             (struct core_segment){.range = {segment->p_vaddr, segment->p_vaddr + segment->p_memsz},
                                   .offset = segment->p_offset,
                                   .dumped_bytes = round_down(segment->p_filesz, PAGE_BYTES_MIN),
                                   .held_bytes = round_down(held, PAGE_BYTES_MIN),
                                   .flags = segment->p_flags});
    return true;
}

// Any order is right: the kernel can sort segments by size. With no byte of the file in two segments, the
// work on a core is bounded by its size.
static bool check_overlaps(struct core *core, range_list *extents, struct error *err)
{
    vec_sort(&core->segments, range_compare);
    vec_sort(extents, range_compare);
    for (size_t i = 1; i < core->segments.count; i++)
        if (core->segments.items[i].range.start < core->segments.items[i - 1].range.end)
            return error_set(err, "it is damaged: two segments claim the address %#lx",
                             core->segments.items[i].range.start);
    for (size_t i = 1; i < extents->count; i++)
        if (extents->items[i].start < extents->items[i - 1].end)
            return error_set(err, "it is damaged: two segments claim the offset %#lx",
                             extents->items[i].start);
    return core->segments.count || error_set(err, "it holds no memory");
}

bool core_read_headers(struct core *core, struct error *err)
{
    Elf64_Ehdr header;
    if (!read_header(core, &header, err))
        return false;
    uint64_t count = count_segments(core, &header), size = (uint64_t)core->info.st_size;
    if (count > SEGMENTS_MAX)
        return error_set(err, "it is damaged: it claims %lu segments", count);
    if (header.e_phoff > size || count * sizeof(Elf64_Phdr) > size - header.e_phoff)
        return refuse_cut(err);
    scoped_free Elf64_Phdr *segments = xcalloc(count + 1, sizeof *segments);
    scoped_vec range_list extents = {0};
    if (!core_read_at(core, header.e_phoff, segments, count * sizeof *segments))
        return error_errno(err, "its headers are unreadable");
    for (size_t i = 0; i < count; i++)
        if (!add_segment(core, &segments[i], &extents, err))
            return false;
    return check_overlaps(core, &extents, err);
}
