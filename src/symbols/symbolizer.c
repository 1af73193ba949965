#include "symbols/symbolizer.h"

#include "memory/module_holes.h"
#include "symbols/debug_info.h"
#include "symbols/perf_map.h"
#include "symbols/wrappers.h"

static const char *build_id_of(struct symbolizer *symbolizer, const struct module *module)
{
    uint64_t key = map_hash(0, module->build_id, module->build_id_size);
    if (module->build_id_size && !map_get(&symbolizer->build_ids, key))
        map_put(&symbolizer->build_ids, key, module_build_id_text(module));
    return map_get(&symbolizer->build_ids, key);
}

static frame_list *name(struct symbolizer *symbolizer, struct module *module, uint64_t return_address)
{
    frame_list *frames = xcalloc(1, sizeof *frames);
    registry_each (namer, code_namers)
        if (!frames->count)
            (*namer)->name(module, return_address, frames);
    if (!frames->count)
        debug_info_frames(module, return_address - module->bias - 1, frames);
    vec_each (frame, frames) {
        frame->module = module->path;
        frame->build_id = build_id_of(symbolizer, module);
        frame->address = return_address;
        frame->offset = return_address - module->bias;
        frame->wrapper = wrapper_frame(frame, symbolizer->skip);
    }
    return frames;
}

void symbolizer_append(struct symbolizer *symbolizer, struct module *module, uint64_t return_address,
                       frame_list *frames)
{
    if (!module || module_has_hole_at(module, return_address - 1)) {
        vec_push(frames, (struct frame){.function = perf_map_name(symbolizer->perf_map, return_address - 1),
                                        .address = return_address});
        return;
    }
    uint64_t key = map_hash(return_address * 0x9e3779b97f4a7c15, &module, sizeof(struct module *));
    frame_list *named = map_get(&symbolizer->known, key);
    if (!named)
        map_put(&symbolizer->known, key, named = name(symbolizer, module, return_address));
    vec_each (frame, named)
        vec_push(frames, *frame);
}

void symbolizer_deinit(struct symbolizer *symbolizer)
{
    map_each (entry, &symbolizer->known) {
        frame_list *frames = entry->value;
        vec_each (frame, frames) {
            free((char *)frame->function);
            free((char *)frame->file);
        }
        vec_deinit(frames);
        free(frames);
    }
    map_deinit(&symbolizer->known);
    map_each (entry, &symbolizer->build_ids)
        free(entry->value);
    map_deinit(&symbolizer->build_ids);
    perf_map_destroy(TAKE(symbolizer->perf_map));
}
