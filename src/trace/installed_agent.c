#include "trace/installed_agent.h"

#include <string.h>

#include "trace/image.h"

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
        return error_set(err, "pid %d holds the agent of another version of meminspect", process->pid) ||
               error_remedy(err, "detach with that version");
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
