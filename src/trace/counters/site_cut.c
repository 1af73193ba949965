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

static const uint64_t *unfolded(const struct known_site *site)
{
    return site->unfolded ?: site->frames;
}

// Takes `first_part` over.
static struct known_site *slice(const struct known_site *site, uint32_t first, uint32_t end,
                                struct known_site *first_part)
{
    if (end - first == site->unfolded_depth && !first_part)
        return NULL;
    struct known_site *cut = known_site_create(site->site_table, site->kind, end - first);
    memcpy(cut->frames, unfolded(site) + first, cut->depth * sizeof *cut->frames);
    cut->first_part = first_part;
    known_site_fold(cut);
    return cut;
}

static struct known_site *cut_native(const struct known_site *site, unsigned depth, struct map *wrappers)
{
    if (site->unfolded_depth <= MAX(depth, 1))
        return NULL;
    const struct site_table *table = site->site_table;
    const uint64_t *frames = unfolded(site);
    uint32_t count = 0;
    for (bool located = false; count < site->unfolded_depth && !depth_is_reached(depth, count, located);)
        located = !is_wrapper(table, frames[count++], wrappers) || located;
    if (depth || count == 1)
        return slice(site, 0, count, NULL);
    uint32_t kept = depth_zero_frame(count, starts_threads(table, frames[count - 1]),
                                     starts_threads(table, frames[count - 2]));
    return slice(site, kept, kept + 1, NULL);
}

// At depth 0 the agent does not look up the names of a script's functions.
static struct known_site *line_alone(const struct known_site *name)
{
    struct known_site *line = known_site_create(name->site_table, SITE_NAME, name->depth);
    memcpy(line->frames, name->frames, name->depth * sizeof *name->frames);
    char *file = (char *)line->frames + offsetof(struct script_name, text);
    file[strlen(file) + 1] = '\0';
    known_site_fold(line);
    return line;
}

static const struct known_site *part(const struct known_site *site, uint32_t index)
{
    return site_table_site(site->site_table, (uint32_t)unfolded(site)[index]);
}

struct known_site *site_cut(const struct known_site *site, unsigned depth, unsigned script_depth,
                            struct map *wrappers)
{
    if (!script_frames_has_parts(site))
        return cut_native(site, depth, wrappers);
    const struct known_site *native = part(site, 0);
    if (native->kind == SITE_NAME || site->unfolded_depth == 1)
        return NULL;
    uint32_t location = 1;
    while (location + 1 < site->unfolded_depth && script_frames_is_skipped(part(site, location)))
        location++;
    if (script_depth)
        return slice(site, 0, MIN(site->unfolded_depth, 1 + MAX(script_depth, location)),
                     cut_native(native, depth, wrappers));
    return slice(site, location, location + 1,
                 site->site_table->trace->scripts.least_depth ? NULL : line_alone(part(site, location)));
}
