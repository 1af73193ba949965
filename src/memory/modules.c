// Finding the modules of a process.
#include "base/file.h"
#include "base/text.h"
#include "memory/module.h"
#include "proc/pagemap.h"
#include "symbols/debug_info.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#define SEGMENTS_MAX 128

// Where a module's headers can be read: offset N of its file is at `base` + N.
struct headers {
    struct memory memory;
    uint64_t base;
    bool in_place; // in the process itself
};

static void read_build_id(struct module *module, const struct headers *headers, const Elf64_Phdr *segment)
{
    const struct memory *memory = &headers->memory;
    uint64_t address =
        headers->in_place ? module->bias + segment->p_vaddr : headers->base + segment->p_offset;
    uint8_t notes[1024];
    size_t size = memory_read_some(memory, address, notes, MIN(sizeof notes, segment->p_filesz));
    Elf64_Nhdr note;
    for (uint64_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        uint64_t value = at + sizeof note + round_up(note.n_namesz, 4);
        at = value + round_up(note.n_descsz, 4);
        if (at <= size && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            note.n_descsz <= BUILD_ID_MAX) {
            memcpy(module->build_id, notes + value, note.n_descsz);
            module->build_id_size = note.n_descsz;
        }
    }
}

static bool read_segments(struct module *module, const struct headers *headers)
{
    const struct memory *memory = &headers->memory;
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENTS_MAX];
    if (!memory_read(memory, headers->base, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > SEGMENTS_MAX ||
        !memory_read(memory, headers->base + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return false;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type == PT_LOAD && !module->end)
            module->bias = module->start - round_down(segment->p_vaddr, PAGE_BYTES);
        if (segment->p_type == PT_LOAD)
            module->end = module->bias + segment->p_vaddr + segment->p_memsz;
        vec_push(&module->segments, *segment);
    }
    vec_each (segment, &module->segments) {
        if (segment->p_type == PT_GNU_EH_FRAME)
            module->eh_frame_hdr = module->bias + segment->p_vaddr;
        else if (segment->p_type == PT_DYNAMIC)
            module->dynamic = module->bias + segment->p_vaddr;
        else if (segment->p_type == PT_NOTE &&
                 !module->build_id_size) // the others may be on pages not yet mapped
            read_build_id(module, headers, segment);
    }
    return module->end > module->start;
}

// A program may also map an ELF file just to read it: then its code is not where its headers say.
static bool is_loaded(const struct module *module, const struct maps *maps)
{
    vec_each (segment, &module->segments) {
        const struct mapping *code = maps_find(maps, module->bias + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            return code && code->executable;
    }
    return false;
}

// Reading a data file's first page would fault it in, so look only where code of the same file follows.
static bool may_start_module(const struct maps *maps, const struct mapping *first)
{
    if (first->offset || !first->readable || first->shared ||
        (!first->inode && strcmp(first->path, "[vdso]") != 0))
        return false;
    const struct mapping *end = maps->list.items + maps->list.count;
    for (const struct mapping *next = first; next < end && next < first + 4; next++)
        if (next->executable && (next->inode == first->inode || !next->inode))
            return true;
    return false;
}

struct module *modules_intern(struct modules *modules, const struct module *model)
{
    vec_each (known, &modules->all) {
        const struct module *module = *known;
        if (module->start == model->start && module->end == model->end &&
            module->build_id_size == model->build_id_size &&
            memcmp(module->build_id, model->build_id, model->build_id_size) == 0 &&
            (model->build_id_size || strcmp(module->path, model->path) == 0))
            return *known;
    }
    struct module *module = xcalloc(1, sizeof *module);
    *module = (struct module){.path = xstrdup(model->path),
                              .start = model->start,
                              .end = model->end,
                              .bias = model->bias,
                              .build_id_size = model->build_id_size,
                              .owner = modules,
                              .fd = -1};
    memcpy(module->build_id, model->build_id, model->build_id_size);
    return *vec_push(&modules->all, module);
}

// To read a page that is not resident would add it to the process's RSS. Its file says the same, and every
// 64-bit process has the same vDSO. Gives -1 as the descriptor if only the process itself will do.
static struct headers find_stand_in(const struct process *process, const struct mapping *mapping)
{
    scoped_pagemap struct pagemap pagemap = {.fd = -1};
    uint64_t entry = 0;
    struct stat info;
    if (!pagemap_open(&pagemap, process, &(struct error){0}) ||
        !pagemap_read(&pagemap, mapping->start, &entry, 1) || entry & PAGEMAP_PRESENT)
        return (struct headers){.memory = {-1}};
    if (!mapping->inode)
        return (struct headers){
            .memory = {mapping->start >> 32 ? open("/proc/self/mem", O_RDONLY | O_CLOEXEC) : -1},
            .base = getauxval(AT_SYSINFO_EHDR)};
    struct headers file = {.memory = {process_open_path(process, mapping->path)}};
    if (fstat(file.memory.fd, &info) != 0 || info.st_ino != mapping->inode || info.st_dev != mapping->device)
        memory_close(&file.memory);
    return file;
}

static void consider(struct modules *modules, const struct maps *maps, const struct mapping *mapping)
{
    struct module found = {.path = (char *)mapping->path, .start = mapping->start};
    struct headers headers = find_stand_in(modules->process, mapping);
    scoped_close int stand_in = headers.memory.fd;
    if (stand_in < 0)
        headers = (struct headers){.memory = modules->memory, .base = mapping->start, .in_place = true};
    if (read_segments(&found, &headers) && is_loaded(&found, maps)) {
        struct module *module = modules_intern(modules, &found);
        module->eh_frame_hdr = found.eh_frame_hdr;
        module->dynamic = found.dynamic;
        module->executable = modules->entry >= found.start && modules->entry < found.end;
        module->segments.count = 0;
        vec_each (segment, &found.segments)
            vec_push(&module->segments, *segment);
        vec_push(&modules->loaded, module);
    }
    vec_deinit(&found.segments);
}

bool modules_update(struct modules *modules, const struct maps *maps, struct error *err)
{
    scoped_vec __typeof__(modules->loaded) earlier = modules->loaded;
    modules->loaded = (__typeof__(earlier)){0};
    uint64_t covered = 0;
    vec_each (mapping, &maps->list) {
        if (mapping->start >= covered && may_start_module(maps, mapping))
            consider(modules, maps, mapping);
        if (modules->loaded.count)
            covered = modules->loaded.items[modules->loaded.count - 1]->end;
    }
    if (!memory_is_gone(&modules->memory))
        return true;
    // It ended as we looked, so we missed some: the last whole list is what names its addresses.
    __typeof__(earlier) partial = modules->loaded;
    modules->loaded = earlier;
    earlier = partial;
    return process_lost(modules->process, err);
}

bool modules_refresh(struct modules *modules, struct error *err)
{
    scoped_maps struct maps maps;
    return maps_read(&maps, modules->process, err) && modules_update(modules, &maps, err);
}

static void read_auxiliary_vector(struct modules *modules)
{
    size_t size = 0;
    scoped_close int fd = process_open_file(modules->process, "auxv", O_RDONLY);
    scoped_free Elf64_auxv_t *vector = fd < 0 ? NULL : (Elf64_auxv_t *)file_read(fd, MIB, &size);
    for (size_t i = 0; i < size / sizeof *vector; i++) {
        if (vector[i].a_type == AT_ENTRY)
            modules->entry = vector[i].a_un.a_val;
        else if (vector[i].a_type == AT_BASE)
            modules->loader_base = vector[i].a_un.a_val;
        else if (vector[i].a_type == AT_SYSINFO_EHDR)
            modules->vdso_base = vector[i].a_un.a_val;
    }
}

bool modules_init_from(struct modules *modules, const struct process *process, const struct maps *maps,
                       struct error *err)
{
    *modules = (struct modules){.process = process};
    elf_version(EV_CURRENT);
    if (!memory_open(&modules->memory, process, O_RDONLY, err))
        return false;
    read_auxiliary_vector(modules);
    if (maps ? modules_update(modules, maps, err) : modules_refresh(modules, err))
        return true;
    modules_deinit(modules);
    return false;
}

bool modules_init(struct modules *modules, const struct process *process, struct error *err)
{
    return modules_init_from(modules, process, NULL, err);
}

void modules_deinit(struct modules *modules)
{
    vec_each (module, &modules->all) {
        debug_info_destroy((*module)->debug);
        module_destroy(*module);
    }
    vec_deinit(&modules->all);
    vec_deinit(&modules->loaded);
    memory_close(&modules->memory);
}

struct module *modules_at(const struct modules *modules, uint64_t address)
{
    vec_each (module, &modules->loaded)
        if (address >= (*module)->start && address < (*module)->end)
            return *module;
    return NULL;
}

struct module *modules_named(const struct modules *modules, const char *prefix)
{
    vec_each (module, &modules->loaded)
        if (text_starts(text_basename((*module)->path), prefix))
            return *module;
    return NULL;
}

uint64_t modules_lookup(const struct modules *modules, const char *name)
{
    struct module *program = modules_at(modules, modules->entry);
    uint64_t address = program ? module_lookup(program, name) : 0;
    // Linux maps downwards, so the library that was loaded first is the highest.
    for (size_t i = modules->loaded.count; !address && i > 0; i--)
        address = module_lookup(modules->loaded.items[i - 1], name);
    return address;
}
