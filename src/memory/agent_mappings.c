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
        struct agent_mapping found = {
            .start = mapping->start, .end = mapping->end, .offset = mapping->offset};
        struct agent_mapping none = {0}, *last = agent_mappings->count
                                                     ? &agent_mappings->items[agent_mappings->count - 1]
                                                     : &none;
        if (last->end > found.start)
            continue;
        // An image is mapped whole from its memfd before its middle is replaced, so everything up to its
        // trailer belongs to the agent.
        if (strcmp(mapping->path, REMOTE_PATH CODE_SUFFIX) == 0) {
            if (last->end && last->kind == MAPPING_IMAGE && last->start == found.start - found.offset) {
                last->end = found.end;
                continue;
            }
            found.kind = mapping->offset ? MAPPING_ISLAND : MAPPING_IMAGE;
        } else if (strcmp(mapping->path, REMOTE_PATH CALL_SUFFIX) == 0) {
            found.kind = MAPPING_CALL;
            found.end = found.start + CALL_MAPPING_BYTES;
        } else if (strcmp(mapping->path, REMOTE_PATH REGION_SUFFIX) == 0 && !is_inspectors_view(mapping)) {
            found.kind = mapping->offset ? MAPPING_REGION : MAPPING_FAMILY;
        } else {
            continue;
        }
        vec_push(agent_mappings, found);
    }
}

const struct agent_mapping *agent_mappings_at(const agent_mapping_list *agent_mappings, uint64_t address)
{
    vec_each (found, agent_mappings)
        if (address >= found->start && address < found->end)
            return found;
    return NULL;
}

const struct agent_mapping *agent_mappings_of_kind(const agent_mapping_list *agent_mappings,
                                                   enum agent_mapping_kind kind)
{
    vec_each (found, agent_mappings)
        if (found->kind == kind)
            return found;
    return NULL;
}
