#include "inject/transfers/spare_frames.h"

#include "arch/resume_stub.h"
#include "base/page.h"

#include <string.h>

#define PLACES_MAX 64

static const struct resume_frame unused;

// Only modules that cannot be unloaded. glibc's loader allocates from its own last page, and musl from all.
static void list_places(const struct modules *modules, word_vector *places)
{
    struct module *libc = modules_named(modules, "libc.so") ?: modules_named(modules, "ld-musl");
    const struct module *fixed[] = {modules_at(modules, modules->entry), libc};
    if (libc && !module_export(libc, "gnu_get_libc_version"))
        return;
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        if (!fixed[i] || module_is_glibc_loader(fixed[i]))
            continue;
        uint64_t end = 0;
        for (size_t s = 0; s < fixed[i]->segments.count; s++) {
            const Elf64_Phdr *segment = &fixed[i]->segments.items[s];
            if (segment->p_type == PT_LOAD)
                end = segment->p_flags & PF_W && segment->p_memsz > segment->p_filesz
                          ? fixed[i]->bias + segment->p_vaddr + segment->p_memsz
                          : 0;
        }
        for (uint64_t top = round_up(end, page_bytes());
             top - end >= sizeof unused && places->count < PLACES_MAX;)
            vec_push(places, top -= sizeof unused);
    }
}

// A program may protect the page of its last variable. We could still write there, but the stub could not.
static bool is_writable(const struct maps *maps, uint64_t place)
{
    const struct mapping *mapping = maps_find(maps, place);
    return mapping && mapping->writable && !mapping->shared;
}

void spare_frames_find(const struct modules *modules, const struct maps *maps, word_vector *places)
{
    scoped_vec word_vector all = {0};
    struct resume_frame frame;
    list_places(modules, &all);
    vec_each (place, &all)
        if (is_writable(maps, *place) && memory_read(&modules->memory, *place, &frame, sizeof frame) &&
            (frame.state == RESUME_FINISHED ||
             memcmp((const char *)&frame, (const char *)&unused, sizeof frame) == 0))
            vec_push(places, *place);
}

void spare_frames_erase(const struct modules *modules, const struct memory *memory, bool pending)
{
    scoped_vec word_vector all = {0};
    uint64_t state;
    list_places(modules, &all);
    vec_each (place, &all)
        if (memory_read(memory, *place, &state, sizeof state) &&
            (state == RESUME_FINISHED || (pending && state == RESUME_PENDING)))
            memory_write(memory, *place, &unused, sizeof unused);
}
