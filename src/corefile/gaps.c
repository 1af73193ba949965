// What a core lacks. For private memory that is marked MADV_DONTDUMP, the kernel writes the same empty
// segment as for memory that was never written, and gcore writes nothing at all. So it matters whether the
// program can have called madvise().
#include "corefile/parts.h"

#include "memory/agent_mappings.h"
#include "memory/module_holes.h"

#define MMAP_AREA_BYTES (1ULL << 39)
#define RANDOM_STATES_MIN 8 // in a page
#define FRAME_BYTES_MAX (64 * KIB)
#define THREAD_LINK_ALIGN 64 // of the place in glibc's descriptor of a thread by which it is listed

static bool may_call(struct module *module, const char *function)
{
    const struct modules *modules = module->owner;
    if (module->start == modules->vdso_base)
        return false;
    if (!module_file(module) || module_imports(module, function))
        return true;
    bool is_static = module->executable && !modules->loader_base;
    return is_static && (!module_symtab(module)->complete || module_lookup(module, function));
}

bool core_may_call(const struct core *core, const char *function)
{
    vec_each (module, &core->modules->loaded)
        if (may_call(*module, function))
            return true;
    return !core->modules->loaded.count;
}

// `anyone_advises` is whether any module may call madvise(); variables are advised by their own.
static bool is_filtered(const struct core *core, const struct mapping *mapping, bool anyone_advises)
{
    struct module *module = modules_owner_of(core->modules, mapping);
    if (core_is_dumped(core, mapping->end - 1) || mapping->start >> 63 ||
        !(mapping->writable || (mapping->readable && !mapping->inode)))
        return false;
    if (core->gaps.no_private || (mapping->inode && !module))
        return true;
    return module && mapping->end <= round_up(module->end, core->page_bytes) ? may_call(module, "madvise")
                                                                             : anyone_advises;
}

// mmap() chooses addresses downwards from some way below the main stack.
static struct range mmap_area(const struct core *core)
{
    const struct mapping *stack = maps_named(&core->maps, "[stack]");
    uint64_t top = stack && stack > core->maps.list.items ? stack[-1].end : 0;
    return top > 2 * MMAP_AREA_BYTES ? (struct range){top - MMAP_AREA_BYTES, top} : (struct range){0};
}

// The first of `variables` that is in no mapping, or the first page of `area` in none that they point to;
// else 0.
static uint64_t find_unrecorded(const struct core *core, struct range variables, struct range area)
{
    uint64_t words[PAGE_BYTES_MIN / WORD];
    for (uint64_t at = round_down(variables.start, sizeof words); at < variables.end; at += sizeof words) {
        const struct mapping *mapping = maps_find(&core->maps, at);
        if (!mapping)
            return at;
        size_t count = core_read_held(core, at, words, sizeof words) / WORD;
        for (size_t i = 0; i < count; i++)
            if (words[i] % core->page_bytes == 0 && range_holds(area, words[i]) &&
                !maps_find(&core->maps, words[i]))
                return words[i];
        at = count ? at : mapping->end - sizeof words;
    }
    return 0;
}

// Empty if the segment has none.
static struct range variables_of(const struct module *module, const Elf64_Phdr *segment)
{
    uint64_t start = module->bias + segment->p_vaddr;
    return segment->p_type == PT_LOAD && segment->p_flags & PF_W
               ? (struct range){start, MIN(start + segment->p_memsz, module->end)}
               : (struct range){0};
}

static uint64_t find_unrecorded_of(const struct core *core, struct module *module)
{
    uint64_t found = 0;
    vec_each (segment, &module->segments)
        found = found ?: find_unrecorded(core, variables_of(module, segment), mmap_area(core));
    return found;
}

static bool is_blank(const struct core *core, struct range range)
{
    uint64_t words[PAGE_BYTES_MIN / WORD];
    for (uint64_t at = range.start; at < range.end; at += sizeof words) {
        size_t count = core_read_held(core, at, words, MIN(sizeof words, range.end - at)) / WORD;
        for (size_t i = 0; i < count; i++)
            if (words[i])
                return false;
    }
    return true;
}

// gcore leaves zeros for a mapping that starts with a page that it cannot read, such as the guard that glibc
// 2.42 puts inside a stack's mapping. A stack in use has a return address soon after its pointer.
static bool has_blank_stack(const struct core *core, const struct core_thread *thread)
{
    uint64_t sp = round_down(registers_sp(&thread->regs), WORD);
    const struct mapping *mapping = maps_find(&core->maps, sp);
    return mapping && is_blank(core, (struct range){sp, sp + MIN(mapping->end - sp, FRAME_BYTES_MAX)});
}

static bool may_be_blank_link(const struct core *core, uint64_t address)
{
    if (address % THREAD_LINK_ALIGN || address % PAGE_BYTES_MIN == 0)
        return false;
    const struct mapping *mapping = maps_find(&core->maps, address);
    uint64_t page = round_down(address, PAGE_BYTES_MIN);
    return mapping && mapping->writable && !mapping->inode && !*mapping->path && page > mapping->start &&
           !modules_at(core->modules, address) && is_blank(core, (struct range){page, page + PAGE_BYTES_MIN});
}

// glibc keeps the stacks of ended threads, in circular lists through the descriptors at their tops. Looks
// among `variables` for the head of such a list whose first and last members are zeros.
static bool lists_blank_stack(const struct core *core, struct range variables)
{
    uint64_t words[PAGE_BYTES_MIN / WORD], before = 0;
    size_t count = 1;
    for (uint64_t at = round_down(variables.start, WORD); count && at < variables.end; at += count * WORD) {
        count = core_read_held(core, at, words, MIN(sizeof words, variables.end - at)) / WORD;
        for (size_t i = 0; i < count; before = words[i++])
            if (before && (before - words[i]) % PAGE_BYTES_MIN == 0 && may_be_blank_link(core, before) &&
                may_be_blank_link(core, words[i]))
                return true;
    }
    return false;
}

// The lists are the loader's, or a static program's own.
static bool has_blank_ended_stack(const struct core *core)
{
    const struct modules *modules = core->modules;
    const struct module *module = modules_at(core->modules, modules->loader_base ?: modules->entry);
    for (size_t i = 0; module && i < module->segments.count; i++)
        if (lists_blank_stack(core, variables_of(module, &module->segments.items[i])))
            return true;
    return false;
}

static bool lists_parts_of(const struct core *core, uint64_t list, struct range page)
{
    uint64_t words[RANDOM_STATES_MIN];
    if (!list || list % core->page_bytes || core_read_held(core, list, words, sizeof words) != sizeof words)
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!range_holds(page, words[i]))
            return false;
    return true;
}

// From glibc 2.41 and Linux 6.11, getrandom() keeps the threads' states in a page that no core gets. They
// hold no pointer. One of libc's variables leads to a list of them.
static bool is_random_state(const struct core *core, const struct mapping *mapping)
{
    const struct module *libc = modules_named(core->modules, "libc.so");
    uint64_t words[PAGE_BYTES_MIN / WORD];
    if (!libc || mapping->inode || mapping->end - mapping->start != core->page_bytes)
        return false;
    vec_each (segment, &libc->segments) {
        struct range variables = variables_of(libc, segment);
        size_t count = 1;
        for (uint64_t at = round_down(variables.start, WORD); count && at < variables.end;
             at += count * WORD) {
            count = core_read_held(core, at, words, MIN(sizeof words, variables.end - at)) / WORD;
            for (size_t i = 0; i < count; i++)
                if (lists_parts_of(core, words[i], (struct range){mapping->start, mapping->end}))
                    return true;
        }
    }
    return false;
}

void core_find_gaps(struct core *core)
{
    struct core_gaps *gaps = &core->gaps;
    uint64_t on_main_stack = core_auxiliary(core, AT_RANDOM);
    gaps->no_private = on_main_stack && !core_is_dumped(core, on_main_stack);
    vec_each (file, &core->files)
        gaps->no_headers |= range_holds(file->range, core_auxiliary(core, AT_PHDR)) && !file->offset &&
                            !core_is_dumped(core, file->range.start);
    scoped_vec agent_mapping_list ours = {0};
    agent_mappings_find(&core->maps, &ours);
    bool anyone_advises = core_may_call(core, "madvise");
    vec_each (mapping, &core->maps.list)
        if (!agent_mappings_at(&ours, mapping->start) && is_filtered(core, mapping, anyone_advises) &&
            !is_random_state(core, mapping))
            vec_push(&gaps->filtered, (struct range){mapping->start, mapping->end});
    vec_each (module, &core->modules->loaded)
        if (core->from_gcore && !gaps->no_private && !gaps->unrecorded_at && module_file(*module) &&
            may_call(*module, "madvise"))
            gaps->unrecorded_at = find_unrecorded_of(core, *module);
    vec_each (thread, &core->threads)
        if (core->from_gcore && !gaps->no_private && !gaps->blank_stack_of && has_blank_stack(core, thread))
            gaps->blank_stack_of = thread->tid;
    gaps->blank_ended_stack = core->from_gcore && !gaps->no_private && has_blank_ended_stack(core);
}

bool core_has_gaps(const struct core *core)
{
    const struct core_gaps *gaps = &core->gaps;
    return gaps->cut_bytes || gaps->no_private || gaps->no_headers || gaps->filtered.count ||
           gaps->unrecorded_at || gaps->blank_stack_of || gaps->blank_ended_stack;
}
