#include "symbols/late_names.h"

#include "symbols/wrappers.h"

#include <string.h>

struct late_module {
    struct module *module; // at the addresses that it was linked for; NULL if its build ID is malformed
    bool had_lines;
};

// It belongs to no process and has no file of its own, so only a debug file can name its code.
static struct module *create_module(const char *path, const char *build_id)
{
    size_t digits = strlen(build_id);
    if (!digits || digits % 2 || digits / 2 > BUILD_ID_MAX || build_id[strspn(build_id, "0123456789abcdef")])
        return NULL;
    elf_version(EV_CURRENT);
    struct module *module = xcalloc(1, sizeof *module);
    *module = (struct module){
        .path = xstrdup(path), .build_id_size = digits / 2, .searched = true, .opened = true, .fd = -1};
    for (size_t i = 0; i < module->build_id_size; i++)
        module->build_id[i] =
            (uint8_t)strtoul((char[]){build_id[2 * i], build_id[2 * i + 1], '\0'}, NULL, 16);
    return module;
}

// NULL for a frame that has no build ID.
static struct late_module *module_of(struct late_names *names, const struct frame *frame)
{
    if (!frame->build_id || !frame->module)
        return NULL;
    uint64_t key = map_hash(0, frame->build_id, strlen(frame->build_id));
    struct late_module *late = map_get(&names->modules, key);
    if (!late) {
        map_put(&names->modules, key, late = xcalloc(1, sizeof *late));
        late->module = create_module(frame->module, frame->build_id);
    }
    return late;
}

void late_names_note(struct late_names *names, const struct frame *frame)
{
    struct late_module *late = module_of(names, frame);
    if (late)
        late->had_lines |= frame->file != NULL;
}

// False, with nothing appended, unless the debug file says more than `saved` does.
static bool append_better(struct late_names *names, const struct frame *saved, frame_list *frames)
{
    const struct late_module *late = module_of(names, saved);
    if (!late || !late->module || late->had_lines)
        return false;
    size_t first = frames->count;
    symbolizer_append(&names->symbolizer, late->module, saved->offset, frames);
    struct frame *outer = &frames->items[frames->count - 1];
    if (!frames->items[first].file && (saved->function || !outer->function)) {
        frames->count = first;
        return false;
    }
    outer->function = outer->function ?: saved->function;
    for (struct frame *frame = &frames->items[first]; frame <= outer; frame++) {
        frame->module = saved->module;
        frame->address = saved->address;
        frame->wrapper |= saved->wrapper;
    }
    return true;
}

bool late_names_apply(struct late_names *names, frame_list *frames)
{
    scoped_vec frame_list saved = *frames;
    bool changed = false;
    *frames = (frame_list){0};
    vec_each (frame, &saved) {
        if (append_better(names, frame, frames))
            changed = true;
        else
            vec_push(frames, *frame);
    }
    if (changed)
        wrappers_mark_stack(frames);
    return changed;
}

void late_names_deinit(struct late_names *names)
{
    symbolizer_deinit(&names->symbolizer);
    map_each (entry, &names->modules) {
        struct late_module *late = entry->value;
        if (late->module)
            module_destroy(late->module);
        free(late);
    }
    map_deinit(&names->modules);
}
