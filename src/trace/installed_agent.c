#include "trace/installed_agent.h"

#include "inject/call.h"
#include "inject/remote_memory.h"
#include "trace/image.h"

#include <string.h>

// The process may be an inspector, which maps the first page of its own target's region.
static bool is_inspectors_view(const struct mapping *region)
{
    return region->offset && region->end - region->start == PAGE_BYTES;
}

void agent_mappings_find(const struct maps *maps, agent_mapping_list *agent_mappings)
{
    vec_each (mapping, &maps->list) {
        struct agent_mapping ours = {.start = mapping->start, .end = mapping->end, .offset = mapping->offset};
        struct agent_mapping none = {0}, *last = agent_mappings->count
                                                     ? &agent_mappings->items[agent_mappings->count - 1]
                                                     : &none;
        if (last->end > ours.start)
            continue;
        // An image is mapped whole from its memfd before its middle is replaced, so all up to its trailer is
        // ours.
        if (strcmp(mapping->path, REMOTE_PATH CODE_SUFFIX) == 0) {
            if (last->end && last->kind == MAPPING_IMAGE && last->start == ours.start - ours.offset) {
                last->end = ours.end;
                continue;
            }
            ours.kind = mapping->offset ? MAPPING_ISLAND : MAPPING_IMAGE;
        } else if (strcmp(mapping->path, REMOTE_PATH CALL_SUFFIX) == 0) {
            ours.kind = MAPPING_CALL;
            ours.end = ours.start + CALL_MAPPING_BYTES;
        } else if (strcmp(mapping->path, REMOTE_PATH REGION_SUFFIX) == 0 && !is_inspectors_view(mapping)) {
            ours.kind = mapping->offset ? MAPPING_REGION : MAPPING_FAMILY;
        } else {
            continue;
        }
        vec_push(agent_mappings, ours);
    }
}

const struct agent_mapping *agent_mappings_at(const agent_mapping_list *agent_mappings, uint64_t address)
{
    vec_each (ours, agent_mappings)
        if (address >= ours->start && address < ours->end)
            return ours;
    return NULL;
}

const struct agent_mapping *agent_mappings_of_kind(const agent_mapping_list *agent_mappings,
                                                   enum agent_mapping_kind kind)
{
    vec_each (ours, agent_mappings)
        if (ours->kind == kind)
            return ours;
    return NULL;
}

static bool is_valid(struct manifest *manifest)
{
    manifest->allocator[sizeof manifest->allocator - 1] = '\0';
    if (manifest->magic != MANIFEST_MAGIC || manifest->version != REGION_VERSION ||
        manifest->patch_count > AGENT_HOOKS)
        return false;
    for (uint32_t i = 0; i < manifest->patch_count; i++)
        if (manifest->patches[i].steps > PATCH_STEPS)
            return false;
    return true;
}

bool installed_agent_read(struct installed_agent *installed, const struct process *process,
                          const struct memory *memory, struct error *err)
{
    *installed = (struct installed_agent){0};
    if (!maps_read(&installed->maps, process, err))
        return false;
    agent_mappings_find(&installed->maps, &installed->agent_mappings);
    const struct agent_mapping *image = agent_mappings_of_kind(&installed->agent_mappings, MAPPING_IMAGE);
    if (!image)
        return true;
    installed->image_base = image->start;
    installed->manifest = xcalloc(1, sizeof *installed->manifest);
    if (!memory_read(memory, image->start, installed->manifest, sizeof *installed->manifest))
        return process_lost(process, err);
    if (!is_valid(installed->manifest))
        return error_set(err,
                         "pid %d holds the agent of another version of meminspect; detach with that version",
                         process->pid);
    // An install that was cut short has no config or state yet.
    uint32_t counting = 0;
    const struct mapping *state = maps_find(&installed->maps, STATE_AT(image->start, counting));
    if (state && state->writable) {
        memory_read(memory, CONFIG_AT(image->start, settings), &installed->settings,
                    sizeof installed->settings);
        memory_read(memory, STATE_AT(image->start, counting), &counting, sizeof counting);
    }
    installed->counting = counting;
    return true;
}

void installed_agent_deinit(struct installed_agent *installed)
{
    maps_deinit(&installed->maps);
    vec_deinit(&installed->agent_mappings);
    free(TAKE(installed->manifest));
}
