#include "symbols/debug_info.h"

#include "base/progress.h"
#include "base/text.h"
#include "proc/own_memory.h"
#include "symbols/compressed.h"
#include "symbols/debug_file.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NESTING_MAX 128
#define SECTION_BYTES_MAX (1UL << 40) // keeps a sum of damaged sizes from wrapping

// Code, and the entry that describes it.
struct unit_range {
    uint64_t start, end;
    Dwarf_Die die;
    struct ranges *functions; // of a compilation unit, once needed
};

struct ranges {
    VEC(struct unit_range) list; // by address
};

struct debug_info {
    int fd; // of the separate file, or -1
    Elf *elf;
    struct symtab symtab;
    Elf *names; // from .gnu_debugdata, if there is no separate file
    inflated_buffers inflated;
    Dwarf *dwarf;
    struct {
        int fd;
        Elf *elf;
        Dwarf *dwarf;
    } common; // what dwz has moved to a file that several modules share
    bool indexed;
    struct ranges units; // our own index: clang and rustc write no .debug_aranges
    VEC(struct ranges *) owned;
};

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct unit_range *)left)->start, ((const struct unit_range *)right)->start);
}

static void add_ranges(struct ranges *ranges, Dwarf_Die *die)
{
    Dwarf_Addr base = 0, start = 0, end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start > 1 && start < end) // the linker leaves discarded code at 0 or 1
            vec_push(&ranges->list, (struct unit_range){.start = start, .end = end, .die = *die});
}

static int compare_address(const void *address, const void *element)
{
    const struct unit_range *range = element;
    return *(const uint64_t *)address < range->start ? -1 : *(const uint64_t *)address >= range->end;
}

static struct unit_range *range_at(const struct ranges *ranges, uint64_t address)
{
    if (!ranges->list.count)
        return NULL;
    return bsearch(&address, ranges->list.items, ranges->list.count, sizeof(struct unit_range),
                   compare_address);
}

static void destroy(struct debug_info *info)
{
    vec_each (functions, &info->owned) {
        vec_deinit(&(*functions)->list);
        free(*functions);
    }
    vec_deinit(&info->owned);
    vec_deinit(&info->units.list);
    symtab_deinit(&info->symtab);
    dwarf_end(info->dwarf);
    dwarf_end(info->common.dwarf);
    elf_end(info->common.elf);
    cleanup_close(&info->common.fd);
    elf_end(info->names);
    elf_end(info->elf);
    inflated_buffers_deinit(&info->inflated);
    cleanup_close(&info->fd);
    free(info);
}

static struct debug_info *open_info(struct module *module)
{
    struct module *keeper = module_keeper(module);
    if (keeper->debug)
        return keeper->debug;
    struct debug_info *info = keeper->debug = xcalloc(1, sizeof *info);
    keeper->debug_destroy = destroy;
    uint64_t address = 0, size = 0;
    info->fd = module_section(module, ".debug_info", &address, &size) ? -1 : debug_file_open(module);
    info->elf = info->fd < 0 ? NULL : elf_begin(info->fd, ELF_C_READ, NULL);
    info->common.fd = -1;
    size_t packed_size = 0;
    const void *packed = info->elf ? NULL : module_section_bytes(module, ".gnu_debugdata", &packed_size);
    info->names = packed ? compressed_open_xz(packed, packed_size, &info->inflated) : NULL;
    if (info->elf || info->names)
        symtab_add_elf(&info->symtab, info->elf ?: info->names);
    return info;
}

// libdw reads every debug section, and inflates those that are compressed.
static bool has_room_for(const struct module *module, Elf *elf, int fd)
{
    uint64_t bytes = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Chdr inflated = {0};
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS || header.sh_flags & SHF_ALLOC)
            continue;
        if (header.sh_flags & SHF_COMPRESSED &&
            pread(fd, &inflated, sizeof inflated, (off_t)header.sh_offset) != sizeof inflated)
            inflated.ch_size = 0;
        bytes += MIN(header.sh_size, SECTION_BYTES_MAX) + MIN(inflated.ch_size, SECTION_BYTES_MAX);
    }
    struct error err;
    scoped_free char *what = xasprintf("the lines of %s", text_basename(module->path));
    if (own_memory_check(bytes + bytes / 4, what, &err))
        return true;
    progress_notice("%s", error_text(&err).text);
    return false;
}

static Dwarf *open_dwarf(const struct module *module, struct debug_info *info, Elf *elf, int fd)
{
    if (!elf || !has_room_for(module, elf, fd))
        return NULL;
    compressed_inflate_zstd(elf, &info->inflated);
    return dwarf_begin_elf(elf, DWARF_C_READ, NULL);
}

// Left to itself, libdw would look only in our own root, and take whatever file has the name. False if it has
// taken a wrong one.
static bool join_common_part(const struct module *module, struct debug_info *info, int fd)
{
    const char *link = NULL;
    const void *id = NULL;
    ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &link, &id);
    if (id_size <= 0)
        return true;
    info->common.fd = debug_file_open_common(module, fd, link, id, (size_t)id_size);
    info->common.elf = info->common.fd < 0 ? NULL : elf_begin(info->common.fd, ELF_C_READ, NULL);
    info->common.dwarf = open_dwarf(module, info, info->common.elf, info->common.fd);
    if (info->common.dwarf)
        dwarf_setalt(info->dwarf, info->common.dwarf);
    else
        progress_notice("the lines of %s need the debug file %s", text_basename(module->path), link);
    return info->common.dwarf || !dwarf_getalt(info->dwarf);
}

static struct debug_info *index_info(struct module *module)
{
    struct debug_info *info = open_info(module);
    if (info->indexed)
        return info;
    info->indexed = true;
    progress_step("reading debug information", 0, 0);
    Elf *elf = info->elf ?: module_is_overwritten(module) ? NULL : module->elf;
    int fd = info->elf ? info->fd : module->fd;
    info->dwarf = open_dwarf(module, info, elf, fd);
    if (info->dwarf && !join_common_part(module, info, fd))
        dwarf_end(TAKE(info->dwarf));
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL;
         info->dwarf && dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        add_ranges(&info->units, &die);
    vec_sort(&info->units.list, compare_ranges);
    return info;
}

// Functions hide in namespaces, classes, and other functions.
static void index_functions(struct ranges *functions, Dwarf_Die *parent, unsigned nesting)
{
    Dwarf_Die die;
    if (nesting == NESTING_MAX || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(functions, &die);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_structure_type ||
            tag == DW_TAG_class_type || tag == DW_TAG_module || tag == DW_TAG_lexical_block)
            index_functions(functions, &die, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

// Fills `chain` with the function and the calls inlined into it at `address`, outermost first.
static size_t inlined_chain(Dwarf_Die function, uint64_t address, Dwarf_Die chain[NESTING_MAX])
{
    size_t count = 0;
    chain[count++] = function;
    Dwarf_Die die;
    for (int end = dwarf_child(&function, &die); !end && count < NESTING_MAX;) {
        int tag = dwarf_tag(&die);
        bool inside = (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
                      dwarf_haspc(&die, address) > 0;
        if (inside && tag == DW_TAG_inlined_subroutine)
            chain[count++] = die;
        end = inside ? dwarf_child(&die, &die) : dwarf_siblingof(&die, &die);
    }
    return count;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : 0;
}

static bool is_mangled(const char *name)
{
    return name && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

// A mangled name says more than DW_AT_name, which lacks its class and namespace.
static char *function_name(Dwarf_Die *die, const char *symbol)
{
    const char *linkage = string_of(die, DW_AT_linkage_name) ?: string_of(die, DW_AT_MIPS_linkage_name);
    const char *name = is_mangled(linkage) ? linkage : is_mangled(symbol) ? symbol : string_of(die, DW_AT_name) ?: symbol;
    return name ? symbol_demangle(name) : NULL;
}

static char *full_path(Dwarf_Die *unit, const char *file)
{
    const char *directory = string_of(unit, DW_AT_comp_dir);
    if (!file)
        return NULL;
    return file[0] != '/' && directory && directory[0] == '/' ? xasprintf("%s/%s", directory, file)
                                                              : xstrdup(file);
}

static const char *call_file(Dwarf_Die *unit, Dwarf_Die *call)
{
    Dwarf_Files *files = NULL;
    size_t count = 0;
    if (dwarf_getsrcfiles(unit, &files, &count) != 0)
        return NULL;
    return dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL);
}

// Under -gsplit-dwarf a unit is only a skeleton, and its functions are in a .dwo file. libdw checks that
// file's id, but would wait for ever on a pipe.
static Dwarf_Die unit_with_functions(Dwarf_Die *unit)
{
    Dwarf_Die split = {0};
    struct stat file;
    scoped_free char *path =
        full_path(unit, string_of(unit, DW_AT_dwo_name) ?: string_of(unit, DW_AT_GNU_dwo_name));
    if (path && (stat(path, &file) != 0 || S_ISREG(file.st_mode)))
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    return split.addr ? split : *unit;
}

static struct unit_range *function_at(struct debug_info *info, struct unit_range *unit, uint64_t address)
{
    if (!unit->functions) {
        struct ranges *functions = *vec_push(&info->owned, xcalloc(1, sizeof *functions));
        Dwarf_Die whole = unit_with_functions(&unit->die);
        index_functions(functions, &whole, 0);
        vec_sort(&functions->list, compare_ranges);
        vec_each (piece, &info->units.list)
            if (piece->die.addr == unit->die.addr)
                piece->functions = functions;
    }
    return range_at(unit->functions, address);
}

void debug_info_frames(struct module *module, uint64_t address, frame_list *frames)
{
    struct debug_info *info = index_info(module);
    const struct symbol *covering =
        symtab_at(module_symtab(module), address) ?: symtab_at(&info->symtab, address);
    const char *symbol = covering ? covering->name : NULL;
    struct unit_range *unit = range_at(&info->units, address);
    const struct unit_range *function = unit ? function_at(info, unit, address) : NULL;
    Dwarf_Line *row = unit ? dwarf_getsrc_die(&unit->die, address) : NULL;
    int line = 0;
    const char *file = row && dwarf_lineno(row, &line) == 0 ? dwarf_linesrc(row, NULL, NULL) : NULL;
    if (!function) {
        vec_push(frames, (struct frame){.function = symbol ? symbol_demangle(symbol) : NULL,
                                        .file = file ? full_path(&unit->die, file) : NULL,
                                        .line = (unsigned)line});
        return;
    }
    Dwarf_Die chain[NESTING_MAX];
    for (size_t i = inlined_chain(function->die, address, chain); i-- > 0;) {
        vec_push(frames, (struct frame){.function = function_name(&chain[i], i ? NULL : symbol),
                                        .file = full_path(&unit->die, file),
                                        .line = (unsigned)line,
                                        .inlined = i > 0});
        file = i ? call_file(&unit->die, &chain[i]) : NULL;
        line = (int)number_of(&chain[i], DW_AT_call_line);
    }
}

void debug_info_load(struct module *module)
{
    index_info(module);
}

Dwarf *debug_info_dwarf(struct module *module)
{
    return index_info(module)->dwarf;
}

bool debug_info_has_lines(struct module *module)
{
    uint64_t address = 0, size = 0;
    return open_info(module)->elf || module_section(module, ".debug_line", &address, &size);
}

struct symtab *debug_info_symtab(struct module *module)
{
    return &open_info(module)->symtab;
}
