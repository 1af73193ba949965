#include "inject/transfers/spare_frames.h"

#include "arch/resume_stub.h"
#include "base/page.h"

#include <string.h>

#define PLACES_MAX 64
#define PLATFORM_BYTES 16             // "x86_64" or "aarch64", with its terminator
#define STACK_GAP_BYTES_MAX (8 * KIB) // or a page, if that is larger

static const struct resume_frame unused;

// exec leaves a gap of random size between the platform's name and the arguments.
static struct range stack_gap(const struct modules *modules)
{
    scoped_vec auxiliary_vector entries = {0};
    struct process_stat stat;
    if (!process_stat(modules->process, &stat))
        return (struct range){0};
    memory_auxiliary(&modules->memory, &entries);
    vec_each (entry, &entries) {
        uint64_t start = entry->a_un.a_val + PLATFORM_BYTES;
        if (entry->a_type == AT_PLATFORM &&
            stat.arguments_start - start <= MAX(STACK_GAP_BYTES_MAX, page_bytes()))
            return (struct range){start, stat.arguments_start};
    }
    return (struct range){0};
}

// Not of musl, which allocates from there.
static struct range glibc_padding(const struct modules *modules)
{
    struct module *libc = modules_named(modules, "libc.so");
    uint64_t end = 0;
    if (!libc || !module_export(libc, "gnu_get_libc_version"))
        return (struct range){0};
    vec_each (segment, &libc->segments)
        if (segment->p_type == PT_LOAD)
            end = segment->p_flags & PF_W && segment->p_memsz > segment->p_filesz
                      ? libc->bias + segment->p_vaddr + segment->p_memsz
                      : 0;
    return (struct range){end, round_up(end, page_bytes())};
}

static void list_places(const struct modules *modules, word_vector *places)
{
    const struct range gaps[] = {stack_gap(modules), glibc_padding(modules)};
    for (size_t i = 0; i < COUNT_OF(gaps); i++)
        for (uint64_t top = round_down(gaps[i].end, _Alignof(struct resume_frame));
             top >= gaps[i].start + sizeof unused && places->count < PLACES_MAX;)
            vec_push(places, top -= sizeof unused);
}

// We could write to a protected page, but the stub could not.
static bool is_writable(const struct maps *maps, uint64_t place)
{
    const struct mapping *mapping = maps_find(maps, place);
    return mapping && mapping->writable && !mapping->shared && place + sizeof unused <= mapping->end;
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
