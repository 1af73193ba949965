#include "trace/counters/known_site.h"

#include "base/repeats.h"
#include "base/varint.h"

#include <string.h>

#define NAME_END_BYTES 16
#define SLAB_BYTES (16 * KIB)

static size_t frame_number(struct site_table *site_table, uint64_t frame)
{
    size_t number = (uintptr_t)map_get(&site_table->frame_numbers, frame);
    if (!number) {
        vec_push(&site_table->frames, frame);
        map_put(&site_table->frame_numbers, frame, (void *)(number = site_table->frames.count));
    }
    return number - 1;
}

static void *from_slab(struct site_table *site_table, size_t size)
{
    size = round_up(size, _Alignof(struct known_site));
    if (size > site_table->slab_room)
        vec_push(&site_table->slabs, xmalloc(site_table->slab_room = SLAB_BYTES));
    site_table->slab_room -= size;
    return site_table->slabs.items[site_table->slabs.count - 1] + SLAB_BYTES - site_table->slab_room - size;
}

// Returns the end of what it wrote.
static uint8_t *encode(struct site_table *site_table, struct site_model model, uint8_t *at)
{
    if (model.kind == SITE_SAMPLED)
        return mempcpy(at, model.words, sizeof *model.words);
    if (model.kind == SITE_NAME)
        return mempcpy(mempcpy(at, model.words, model.depth * sizeof *model.words),
                       (uint8_t[NAME_END_BYTES]){0}, NAME_END_BYTES);
    if (model.first_part)
        at = mempcpy(at, &model.first_part, sizeof(void *));
    for (uint32_t i = 0; i < model.depth; i++)
        at = varint_put(at, frame_number(site_table, model.words[i]));
    return at;
}

static struct known_site *make(struct site_table *site_table, struct site_model model, bool lasting)
{
    uint8_t bytes[sizeof(void *) + (size_t)SITE_FRAMES_MAX * VARINT_BYTES_MAX];
    size_t count = (size_t)(encode(site_table, model, bytes) - bytes);
    struct known_site *site =
        lasting ? from_slab(site_table, sizeof *site + count) : xmalloc(sizeof *site + count);
    *site = (struct known_site){.site_table = site_table,
                                .kind = (uint8_t)model.kind,
                                .depth = (uint16_t)model.depth,
                                .has_parts =
                                    model.kind != SITE_NAME && model.depth && model.words[0] >= FRAME_PART,
                                .has_first_part = model.first_part != NULL};
    memcpy(site->bytes, bytes, count);
    return site;
}

struct known_site *known_site_keep(struct site_table *site_table, struct site_model model)
{
    return make(site_table, model, true);
}

struct known_site *known_site_create(struct site_table *site_table, struct site_model model)
{
    return make(site_table, model, false);
}

void known_site_destroy(struct known_site *site)
{
    if (!site)
        return;
    known_site_destroy(known_site_first_part(site));
    stack_deinit(&site->stack);
    free(site);
}

uint64_t known_site_sample_bytes(const struct known_site *site)
{
    uint64_t bytes;
    memcpy(&bytes, site->bytes, sizeof bytes);
    return bytes;
}

struct known_site *known_site_first_part(const struct known_site *site)
{
    struct known_site *part = NULL;
    if (site->has_first_part)
        memcpy(&part, site->bytes, sizeof(void *));
    return part;
}

void known_site_frames(const struct known_site *site, struct site_frames *frames)
{
    const uint8_t *at = site->bytes + (site->has_first_part ? sizeof(void *) : 0);
    for (frames->count = 0; frames->count < site->depth; frames->count++)
        frames->words[frames->count] = site->site_table->frames.items[varint_take(&at)];
}

void known_site_folded_frames(const struct known_site *site, struct site_frames *frames)
{
    known_site_frames(site, frames);
    frames->count = (uint32_t)repeats_fold(frames->words, frames->count);
}

struct known_site *site_table_site(const struct site_table *site_table, uint32_t id)
{
    return id < site_table->sites.count ? site_table->sites.items[id] : NULL;
}

struct module *site_table_module(const struct site_table *site_table, uint64_t frame)
{
    uint32_t index = FRAME_MODULE(frame);
    return index < site_table->modules.count ? site_table->modules.items[index].module : NULL;
}
