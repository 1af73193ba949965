#include "memory/agent_mappings.h"

#include <string.h>

#include "base/page.h"

// The process may be an inspector, which maps the first page of its own target's region.
static bool is_inspectors_view(const struct mapping *region)
{
    return region->offset && region->end - region->start == page_bytes();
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
