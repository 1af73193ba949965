#include "trace/counters/site_table.h"

#include "symbols/recursion.h"
#include "symbols/wrappers.h"
#include "trace/counters/module_records.h"
#include "trace/counters/script_frames.h"

#include <string.h>

#define ZERO_WORDS 2 // after the frames, to end the texts of a name

static void name_stack(struct stack *stack)
{
    const struct known_site *site = (const struct known_site *)stack;
    struct site_table *site_table = site->site_table;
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
        symbolizer_append(site_table->trace->symbolizer, site_table_module(site_table, site->frames[i]),
                          FRAME_ADDRESS(site->frames[i]), &stack->frames);
    }
    wrappers_mark_stack(&stack->frames);
}

struct known_site *known_site_create(struct site_table *site_table, enum site_kind kind, uint32_t depth)
{
    struct known_site *site = xcalloc(1, sizeof *site + (depth + ZERO_WORDS) * sizeof *site->frames);
    *site = (struct known_site){.stack.name = name_stack,
                                .site_table = site_table,
                                .kind = kind,
                                .unfolded_depth = depth,
                                .depth = depth};
    return site;
}

// Another process has the same code at other addresses.
static uint64_t identify_by_offsets(const struct known_site *site)
{
    uint64_t identity = site->kind;
    for (const uint64_t *frame = site->frames; frame < site->frames + site->depth; frame++) {
        const struct module *module = *frame == FRAME_CUT || *frame == FRAME_NO_ROOM
                                          ? NULL
                                          : site_table_module(site->site_table, *frame);
        uint64_t offset = module ? FRAME_ADDRESS(*frame) - module->bias : *frame;
        identity = map_hash(identity, &offset, sizeof offset);
        if (module && module->build_id_size)
            identity = map_hash(identity, module->build_id, module->build_id_size);
        else if (module)
            identity = map_hash(identity ^ module->inode, module->path, strlen(module->path));
    }
    return identity;
}

void known_site_fold(struct known_site *site)
{
    if (site->kind == SITE_NAME) {
        site->stack.identity = site->identity = script_frames_name_identity(site);
        return;
    }
    uint64_t unfolded[2 * REGION_DEPTH_MAX];
    size_t size = site->depth * sizeof *site->frames;
    memcpy(unfolded, site->frames, size);
    site->depth = (uint32_t)repeats_fold(site->frames, site->depth);
    if (site->depth != site->unfolded_depth)
        site->unfolded = memcpy(xmalloc(size), unfolded, size);
    if (script_frames_has_parts(site)) {
        script_frames_identify(site);
        return;
    }
    site->identity = map_hash(site->kind, site->frames, site->depth * sizeof *site->frames);
    site->stack.identity = identify_by_offsets(site);
}

void known_site_destroy(struct known_site *site)
{
    if (!site)
        return;
    known_site_destroy(site->first_part);
    stack_deinit(&site->stack);
    free(site->unfolded);
    free(site);
}

// Each depth of a recursion is a site to the agent. Gives the first site that has the same stack once folded.
static uint32_t fold(struct site_table *site_table, struct known_site *site, uint32_t id)
{
    known_site_fold(site);
    if (!map_get(&site_table->by_stack, site->identity))
        map_put(&site_table->by_stack, site->identity, (void *)(uintptr_t)id);
    return (uint32_t)(uintptr_t)map_get(&site_table->by_stack, site->identity);
}

struct known_site *site_table_take_site(struct site_table *site_table, uint32_t id, const struct site *record)
{
    const struct region_file *region = &site_table->trace->region;
    if (site_table_site(site_table, id))
        return site_table_site(site_table, id);
    if (!id || record->ready != 1 || record->kind > SITE_NAME || record->depth > 2 * REGION_DEPTH_MAX ||
        (uint64_t)record->first_frame + record->depth > region->layout.frame_count)
        return NULL;
    const struct known_site *base = site_table_site(site_table, record->base);
    if (record->kind == SITE_SAMPLED && (!base || base->kind != SITE_MALLOC || record->base >= id))
        return NULL;
    struct known_site *site = known_site_create(site_table, record->kind, record->depth);
    site->sample_bytes = record->sample_bytes;
    region_read(region, region->layout.frames + record->first_frame * sizeof *site->frames, site->frames,
                site->depth * sizeof *site->frames);
    if (script_frames_has_parts(site) && !script_frames_take(site, id)) {
        free(site);
        return NULL;
    }
    if (site->kind != SITE_NAME && !script_frames_has_parts(site))
        module_records_unify(site_table, site->frames, site->depth);
    site->base = record->kind == SITE_SAMPLED ? base->base : fold(site_table, site, id);
    while (site_table->sites.count <= id)
        vec_push(&site_table->sites, NULL);
    return site_table->sites.items[id] = site;
}

void site_table_deinit(struct site_table *site_table)
{
    vec_each (site, &site_table->sites)
        known_site_destroy(*site);
    map_deinit(&site_table->by_stack);
    vec_deinit(&site_table->sites);
    vec_deinit(&site_table->modules);
}
