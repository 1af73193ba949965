#include "inject/call_mapping.h"

bool call_is_unfinished(const struct process *process, const struct memory *memory)
{
    scoped_maps struct maps maps = {0};
    scoped_vec agent_mapping_list ours = {0};
    if (maps_read(&maps, process, ERROR_LOGGED))
        agent_mappings_find(&maps, &ours);
    vec_each (mapping, &ours) {
        struct call_frame frame;
        if (mapping->kind == MAPPING_CALL &&
            memory_read(memory, mapping->start + AT_FRAME, &frame, sizeof frame) && frame.function)
            return true;
    }
    return false;
}
