#include "agent/stacks/modules.h"

#include "agent/budget.h"
#include "agent/os.h"
#include "agent/our_library.h"
#include "agent/stacks/known_pages.h"

#include <linux/elf.h>

// The loader's interface for debuggers, as <link.h> gives it.
struct link_map {
    uint64_t bias;
    const char *name;
    uint64_t dynamic;
    const struct link_map *next;
};

struct r_debug {
    int version;
    const struct link_map *first;
    uint64_t breakpoint;
    int changing;
    uint64_t loader_base;
    const struct r_debug *next; // from version 2: the next dlmopen namespace
};

#define LOADER_DELETING 2 // RT_DELETE
#define NOTE_BUILD_ID 3
#define LINK_MAP_WORDS 140 // with the loader's own fields

// A small library, or the vDSO, can lie in a hole between the segments of the program or the loader.
uint32_t modules_find(uint64_t address)
{
    uint32_t found = 0;
    for (uint32_t i = 1, count = LOAD(config.settings.module_count); i < count; i++) {
        const struct agent_module *module = &MODULES[i];
        if (!LOAD(module->loaded) || address < module->shared.start || address >= module->shared.end)
            continue;
        if (!module->pinned)
            return i;
        found = found && MODULES[found].shared.start > module->shared.start ? found : i;
    }
    return found;
}

bool modules_is_wrapper(const struct agent_module *module, uint64_t address)
{
    uint64_t offset = address - module->shared.start;
    uint32_t count = LOAD(module->wrapper_count), low = module->first_wrapper, high = low + count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (offset < IMAGE_ARRAY(struct wrapper, wrappers)[middle].start)
            high = middle;
        else if (offset >= IMAGE_ARRAY(struct wrapper, wrappers)[middle].end)
            low = middle + 1;
        else
            return true;
    }
    return false;
}

static void read_notes(struct agent_module *record, uint64_t notes, uint64_t size)
{
    struct region_module *module = &record->shared;
    for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + at);
        uint64_t value = at + sizeof *note + ((note->n_namesz + 3ULL) & ~3ULL);
        at = value + ((note->n_descsz + 3ULL) & ~3ULL);
        record->ours |= note->n_type == OUR_NOTE_TYPE && note->n_namesz == sizeof OUR_NOTE_NAME;
        if (at <= size && note->n_type == NOTE_BUILD_ID && note->n_namesz == 4 &&
            note->n_descsz <= sizeof module->build_id) {
            memcpy(module->build_id, (const void *)(notes + value), note->n_descsz);
            module->build_id_size = note->n_descsz;
        }
    }
}

// Among its own fields, whose places differ, every loader notes where it has mapped the file.
static bool is_mapped_at_bias(const struct link_map *link)
{
    const uint64_t *words = (const uint64_t *)link;
    for (size_t i = sizeof *link / sizeof *words; i < LINK_MAP_WORDS && page_readable((uint64_t)&words[i]);
         i++)
        if (words[i] == link->bias)
            return link->bias && link->bias % 4096 == 0;
    return false;
}

// The loader maps and unmaps libraries by itself, past our hooks.
static void note_segments(const struct link_map *link)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)link->bias;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(link->bias + header->e_phoff);
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_R)
            pages_add(link->bias + segment->p_vaddr, link->bias + segment->p_vaddr + segment->p_memsz);
}

static void raise_generation(void)
{
    ADD(config.settings.generation, 1);
    ADD(config.settings.stack_cache_generation, 1);
}

// From the vDSO's data, or 0. No mark on the thread keeps us mapped here, so we may not call the vDSO.
static uint64_t coarse_now_ns(void)
{
    const volatile uint64_t *words = (const uint64_t *)config.settings.clock_words;
    return words ? words[0] * 1000000000 + words[1] : 0;
}

// A library is linked at 0, so its headers lie at its bias. Any other is left unknown.
static bool describe(struct agent_module *module, const struct link_map *link)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)link->bias;
    if (!is_mapped_at_bias(link) || *(const uint32_t *)header != 0x464c457f ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > 4096)
        return false;
    memset(module, 0, sizeof *module);
    module->shared.start = module->shared.bias = link->bias;
    module->shared.loaded_ns = coarse_now_ns();
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(link->bias + header->e_phoff);
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
        uint64_t start = link->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD)
            module->shared.end = start + segment->p_memsz;
        else if (segment->p_type == PT_GNU_EH_FRAME)
            module->eh_frame_hdr = start;
        else if (segment->p_type == PT_NOTE && segment->p_vaddr + segment->p_filesz <= 4096)
            read_notes(module, start, segment->p_filesz);
    }
    for (size_t i = 0; link->name && link->name[i] && i + 1 < sizeof module->shared.path; i++)
        module->shared.path[i] = link->name[i];
    return link->dynamic >= module->shared.start && link->dynamic < module->shared.end;
}

static bool same_file(const struct region_module *a, const struct region_module *b)
{
    for (size_t i = 0; i < offsetof(struct region_module, loaded_ns); i++)
        if (((const char *)a)[i] != ((const char *)b)[i])
            return false;
    return true;
}

// The record that equals MODULES[count], or `count` if there is no earlier one.
static uint32_t find_record(uint32_t count)
{
    for (uint32_t index = count - 1; index; index--)
        if (same_file(&MODULES[index].shared, &MODULES[count].shared))
            return index;
    return count;
}

// The record for the library just described in MODULES[count]. A file that comes back at its old address gets
// its old record, so that reloading uses up nothing. Without a build ID it may be another file under the old
// name, which only the inspector can tell: so it gets a new record for as long as there are plenty, and after
// that shares a nameless one.
static uint32_t choose_record(uint32_t count)
{
    if (MODULES[count].shared.build_id_size)
        return find_record(count);
    if (IMAGE.module_count - count > IMAGE.module_count / 4 || find_record(count) == count)
        return count;
    MODULES[count].shared.nameless = 1;
    return find_record(count);
}

static void add(const struct link_map *link)
{
    uint32_t count = config.settings.module_count;
    if (count >= IMAGE.module_count)
        budget_note(count < REGION_MODULES_MAX ? SHORTAGE_MODULE_ROOM : SHORTAGE_MODULES);
    if (count >= IMAGE.module_count || !describe(&MODULES[count], link))
        return;
    uint32_t index = choose_record(count);
    MODULES[index].eh_frame_hdr = MODULES[count].eh_frame_hdr;
    MODULES[index].seen = 1;
    MODULES[index].new_dynamic = link->dynamic;
    note_segments(link);
    config.settings.has_our_library |= MODULES[index].ours;
    STORE(MODULES[index].loaded, 1);
    if (index == count) {
        REGION_ARRAY(struct region_module, modules)[index] = MODULES[index].shared;
        STORE(REGION->usage.modules, count + 1);
        STORE(config.settings.module_count, count + 1);
    }
    raise_generation();
}

static void visit(const struct link_map *link)
{
    uint32_t index = modules_find(link->dynamic);
    bool is_in_hole = index && MODULES[index].pinned && link->bias > MODULES[index].shared.start;
    if (index && !is_in_hole)
        MODULES[index].seen = 1;
    else
        add(link);
}

static const struct r_debug *next_namespace(const struct r_debug *space)
{
    return space->version >= 2 ? space->next : NULL;
}

void modules_refresh(void)
{
    const struct r_debug *first = (const struct r_debug *)config.settings.loader;
    for (const struct r_debug *space = first; space; space = next_namespace(space))
        if (space->changing)
            return;
    for (const struct r_debug *space = first; space; space = next_namespace(space))
        for (const struct link_map *link = space->first; link; link = link->next)
            visit(link);
    for (uint32_t i = 1; i < config.settings.module_count; i++) {
        struct agent_module *module = &MODULES[i];
        if (module->loaded && !module->seen && !module->pinned) {
            STORE(module->loaded, 0);
            pages_remove(module->shared.start & -PAGE_BYTES,
                         (module->shared.end + PAGE_BYTES - 1) & -PAGE_BYTES);
            raise_generation();
        }
        module->seen = 0;
    }
}

bool modules_are_going(void)
{
    for (const struct r_debug *space = (const struct r_debug *)config.settings.loader; space;
         space = next_namespace(space))
        if (space->changing == LOADER_DELETING)
            return true;
    return false;
}

void modules_publish(void)
{
    for (uint32_t i = 1; i < config.settings.module_count; i++)
        REGION_ARRAY(struct region_module, modules)[i] = MODULES[i].shared;
    STORE(REGION->usage.modules, config.settings.module_count);
}
