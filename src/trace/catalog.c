#include "trace/catalog.h"

#include "symbols/recursion.h"
#include "trace/config.h"
#include "trace/script_frames.h"

#include <string.h>

#define ZERO_WORDS 2 // after the frames, to end the texts of a name

static struct module *take_module(struct catalog *catalog, uint32_t index, bool *refreshed)
{
    struct trace *trace = catalog->trace;
    struct region_module record;
    region_read(&trace->region, trace->region.layout.modules + index * sizeof record, &record, sizeof record);
    record.path[sizeof record.path - 1] = '\0';
    if (record.start >= record.end || record.build_id_size > BUILD_ID_MAX)
        return NULL;
    // The process's own mappings know the file better than the loader's name for it does.
    const struct module *loaded = modules_at(trace->modules, record.start);
    if (!*refreshed && (!loaded || memcmp(loaded->build_id, record.build_id, BUILD_ID_MAX) != 0))
        *refreshed =
            !memory_is_gone(&trace->modules->memory) && modules_refresh(trace->modules, &(struct error){0});
    struct module model = {.path = record.path,
                           .start = record.start,
                           .end = record.end,
                           .bias = record.bias,
                           .build_id_size = record.build_id_size};
    memcpy(model.build_id, record.build_id, BUILD_ID_MAX);
    struct module *module = modules_intern(trace->modules, &model);
    bool late = !module->opened;
    module_symtab(module); // now, while its file can still be found
    if (late)
        config_add_wrappers(&trace->access.memory, trace->span, &trace->span_layout, index, module,
                            trace->namer->skip);
    return module;
}

void catalog_update_modules(struct catalog *catalog)
{
    bool refreshed = false;
    for (uint32_t count = region_usage(&catalog->trace->region).modules; catalog->modules.count < count;)
        vec_push(&catalog->modules, take_module(catalog, (uint32_t)catalog->modules.count, &refreshed));
}

static void name_stack(struct stack *stack)
{
    const struct known_site *site = (const struct known_site *)stack;
    struct catalog *catalog = site->catalog;
    if (script_frames_has_parts(site)) {
        script_frames_name(site, &stack->frames);
        return;
    }
    for (uint32_t i = 0; site->kind != SITE_NAME && i < site->depth; i++) {
        if (site->frames[i] == FRAME_CUT || site->frames[i] == FRAME_NO_ROOM) {
            vec_push(&stack->frames,
                     (struct frame){.function = site->frames[i] == FRAME_CUT ? "(stack cut short)"
                                                                             : "(other stacks)"});
            continue;
        }
        uint32_t index = FRAME_MODULE(site->frames[i]);
        struct module *module = index < catalog->modules.count ? catalog->modules.items[index] : NULL;
        namer_append(catalog->trace->namer, module, FRAME_ADDRESS(site->frames[i]), &stack->frames);
    }
}

// Each depth of a recursion is a site to the agent. Gives the first site that has the same stack once folded.
static uint32_t fold(struct catalog *catalog, struct known_site *site, uint32_t id)
{
    if (site->kind != SITE_NAME)
        site->depth = (uint32_t)recursion_fold(site->frames, site->depth);
    site->stack.identity = script_frames_has_parts(site)
                               ? script_frames_identity(site)
                               : map_hash(site->kind, site->frames, site->depth * sizeof *site->frames);
    if (!map_get(&catalog->by_stack, site->stack.identity))
        map_put(&catalog->by_stack, site->stack.identity, (void *)(uintptr_t)id);
    return (uint32_t)(uintptr_t)map_get(&catalog->by_stack, site->stack.identity);
}

struct known_site *catalog_take_site(struct catalog *catalog, uint32_t id, const struct site *record)
{
    const struct region_file *region = &catalog->trace->region;
    if (catalog_site(catalog, id))
        return catalog_site(catalog, id);
    if (!id || record->ready != 1 || record->kind > SITE_NAME || record->depth > 2 * REGION_DEPTH_MAX ||
        (uint64_t)record->first_frame + record->depth > region->layout.frame_count)
        return NULL;
    const struct known_site *base = catalog_site(catalog, record->base);
    if (record->kind == SITE_SAMPLED && (!base || base->kind != SITE_MALLOC || record->base >= id))
        return NULL;
    struct known_site *site = xcalloc(1, sizeof *site + (record->depth + ZERO_WORDS) * sizeof *site->frames);
    *site = (struct known_site){.stack.name = name_stack,
                                .catalog = catalog,
                                .kind = record->kind,
                                .sample_bytes = record->sample_bytes,
                                .depth = record->depth};
    region_read(region, region->layout.frames + record->first_frame * sizeof *site->frames, site->frames,
                site->depth * sizeof *site->frames);
    if (script_frames_has_parts(site) && !script_frames_take(site, id)) {
        free(site);
        return NULL;
    }
    site->base = record->kind == SITE_SAMPLED ? base->base : fold(catalog, site, id);
    while (catalog->sites.count <= id)
        vec_push(&catalog->sites, NULL);
    return catalog->sites.items[id] = site;
}

void catalog_deinit(struct catalog *catalog)
{
    vec_each (site, &catalog->sites) {
        if (*site)
            stack_deinit(&(*site)->stack);
        free(*site);
    }
    map_deinit(&catalog->by_stack);
    vec_deinit(&catalog->sites);
    vec_deinit(&catalog->modules);
}
