#include "trace/counters/site_cut.h"

#include "agent/stacks/depth.h"
#include "symbols/wrappers.h"
#include "trace/counters/script_frames.h"
#include "trace/counters/site_table.h"

#include <string.h>

static bool starts_threads(const struct site_table *table, uint64_t frame)
{
    const struct module *module = site_table_module(table, frame);
    return module && wrappers_starts_threads(module->path);
}

static bool is_wrapper(const struct site_table *table, uint64_t frame, struct map *wrappers)
{
    static char answers[2];
    if (!map_get(wrappers, frame)) {
        struct module *module = site_table_module(table, frame);
        const struct symbol *symbol =
            module ? symtab_at(module_symtab(module), FRAME_ADDRESS(frame) - module->bias - 1) : NULL;
        bool wrapper = symbol && wrapper_symbol(symbol->name, table->trace->symbolizer->skip);
        map_put(wrappers, frame, &answers[wrapper]);
    }
    return map_get(wrappers, frame) == &answers[true];
}

// Takes `first_part` over.
static struct known_site *slice(const struct known_site *site, const struct site_frames *frames,
                                uint32_t first, uint32_t end, struct known_site *first_part)
{
    if (end - first == site->depth && !first_part)
        return NULL;
    struct known_site *cut = known_site_create(
        site->site_table, (struct site_model){site->kind, frames->words + first, end - first, first_part});
    known_site_finish(cut);
    return cut;
}

static struct known_site *cut_native(const struct known_site *site, unsigned depth, struct map *wrappers)
{
    if (site->depth <= MAX(depth, 1))
        return NULL;
    const struct site_table *table = site->site_table;
    struct site_frames frames;
    known_site_frames(site, &frames);
    uint32_t count = 0;
    for (bool located = false; count < frames.count && !depth_is_reached(depth, count, located);)
        located = !is_wrapper(table, frames.words[count++], wrappers) || located;
    if (depth || count == 1)
        return slice(site, &frames, 0, count, NULL);
    uint32_t kept = depth_zero_frame(count, starts_threads(table, frames.words[count - 1]),
                                     starts_threads(table, frames.words[count - 2]));
    return slice(site, &frames, kept, kept + 1, NULL);
}

// At depth 0 the agent does not look up the names of a script's functions.
static struct known_site *line_alone(const struct known_site *name)
{
    struct known_site *line = known_site_create(
        name->site_table,
        (struct site_model){.kind = SITE_NAME, .words = (const uint64_t *)name->bytes, .depth = name->depth});
    char *file = (char *)line->bytes + offsetof(struct script_name, text);
    file[strlen(file) + 1] = '\0';
    known_site_finish(line);
    return line;
}

static const struct known_site *part(const struct known_site *site, const struct site_frames *parts,
                                     uint32_t index)
{
    return site_table_site(site->site_table, (uint32_t)parts->words[index]);
}

struct known_site *site_cut(const struct known_site *site, unsigned depth, unsigned script_depth,
                            struct map *wrappers)
{
    if (!site->has_parts)
        return cut_native(site, depth, wrappers);
    struct site_frames parts;
    known_site_frames(site, &parts);
    const struct known_site *native = part(site, &parts, 0);
    if (native->kind == SITE_NAME || parts.count == 1)
        return NULL;
    uint32_t location = 1;
    while (location + 1 < parts.count && script_frames_is_skipped(part(site, &parts, location)))
        location++;
    if (script_depth)
        return slice(site, &parts, 0, MIN(parts.count, 1 + MAX(script_depth, location)),
                     cut_native(native, depth, wrappers));
    return slice(site, &parts, location, location + 1,
                 site->site_table->trace->scripts.least_depth ? NULL
                                                              : line_alone(part(site, &parts, location)));
}
