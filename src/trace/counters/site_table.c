#include "trace/counters/site_table.h"

#include "symbols/wrappers.h"
#include "trace/counters/module_records.h"
#include "trace/counters/script_frames.h"

#include <string.h>

static void name_stack(struct stack *stack)
{
    const struct known_site *site = (const struct known_site *)stack;
    struct site_table *site_table = site->site_table;
    if (site->has_parts) {
        script_frames_name(site, &stack->frames);
        return;
    }
    if (site->kind == SITE_NAME)
        return;
    struct site_frames frames;
    known_site_folded_frames(site, &frames);
    for (const uint64_t *frame = frames.words; frame < frames.words + frames.count; frame++) {
        if (*frame == FRAME_CUT || *frame == FRAME_NO_ROOM)
            vec_push(&stack->frames, (struct frame){.function = *frame == FRAME_CUT ? "(stack cut short)"
                                                                                    : "(other stacks)"});
        else
            symbolizer_append(site_table->trace->symbolizer, site_table_module(site_table, *frame),
                              FRAME_ADDRESS(*frame), &stack->frames);
    }
    wrappers_mark_stack(&stack->frames);
}

// Another process has the same code at other addresses.
static uint64_t identify_by_offsets(const struct known_site *site)
{
    struct site_frames frames;
    known_site_folded_frames(site, &frames);
    uint64_t identity = site->kind;
    for (const uint64_t *frame = frames.words; frame < frames.words + frames.count; frame++) {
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

uint64_t known_site_identity(const struct known_site *site)
{
    if (site->kind == SITE_NAME)
        return site->stack.identity;
    if (site->has_parts)
        return script_frames_identity(site, known_site_identity);
    struct site_frames frames;
    known_site_folded_frames(site, &frames);
    return map_hash(site->kind, frames.words, frames.count * sizeof *frames.words);
}

static uint64_t identity_of_stack(const struct known_site *site)
{
    return site->stack.identity;
}

void known_site_finish(struct known_site *site)
{
    site->stack.name = name_stack;
    site->stack.identity = site->kind == SITE_NAME ? script_frames_name_identity(site)
                           : site->has_parts       ? script_frames_identity(site, identity_of_stack)
                                                   : identify_by_offsets(site);
}

// Each depth of a recursion is a site to the agent. Gives the first site that has the same stack once folded.
static uint32_t find_base(struct site_table *site_table, const struct known_site *site, uint32_t id)
{
    uint64_t identity = known_site_identity(site);
    uint32_t base = id_map_get(&site_table->by_identity, identity);
    if (!base)
        id_map_put(&site_table->by_identity, identity, id);
    return base ?: id;
}

// NULL for noise.
static struct known_site *read_site(struct site_table *site_table, uint32_t id, const struct site *record)
{
    const struct region_file *region = &site_table->trace->region;
    struct site_frames frames;
    frames.count = record->depth;
    region_read(region, region->layout.frames + record->first_frame * sizeof *frames.words, frames.words,
                frames.count * sizeof *frames.words);
    if (record->kind != SITE_NAME && frames.count && frames.words[0] >= FRAME_PART) {
        if (!script_frames_take(site_table, id, record->kind, &frames))
            return NULL;
    } else if (record->kind != SITE_NAME) {
        module_records_unify(site_table, frames.words, frames.count);
    }
    return known_site_keep(
        site_table, (struct site_model){.kind = record->kind, .words = frames.words, .depth = frames.count});
}

struct known_site *site_table_take_site(struct site_table *site_table, uint32_t id, const struct site *record)
{
    if (site_table_site(site_table, id))
        return site_table_site(site_table, id);
    if (!id || record->ready != 1 || record->kind > SITE_NAME || record->depth > SITE_FRAMES_MAX ||
        (uint64_t)record->first_frame + record->depth > site_table->trace->region.layout.frame_count)
        return NULL;
    const struct known_site *base = site_table_site(site_table, record->base);
    if (record->kind == SITE_SAMPLED && (!base || base->kind != SITE_MALLOC || record->base >= id))
        return NULL;
    struct known_site *site =
        record->kind == SITE_SAMPLED
            ? known_site_keep(site_table, (struct site_model){.kind = SITE_SAMPLED,
                                                              .words = &(uint64_t){record->sample_bytes}})
            : read_site(site_table, id, record);
    if (!site)
        return NULL;
    if (record->kind == SITE_SAMPLED) {
        site->base = base->base;
    } else {
        known_site_finish(site);
        site->base = find_base(site_table, site, id);
    }
    while (site_table->sites.count <= id)
        vec_push(&site_table->sites, NULL);
    return site_table->sites.items[id] = site;
}

void site_table_deinit(struct site_table *site_table)
{
    vec_each (site, &site_table->sites)
        if (*site)
            stack_deinit(&(*site)->stack);
    vec_each (slab, &site_table->slabs)
        free(*slab);
    vec_deinit(&site_table->slabs);
    site_table->slab_room = 0;
    id_map_deinit(&site_table->by_identity);
    vec_deinit(&site_table->sites);
    vec_deinit(&site_table->modules);
    vec_deinit(&site_table->frames);
    map_deinit(&site_table->frame_numbers);
}
