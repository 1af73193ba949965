// The mappings that meminspect has made in a target, known by the names of their memfds.
#pragma once

#include "proc/maps.h"

#define REMOTE_NAME "meminspect"
#define REMOTE_PATH "/memfd:" REMOTE_NAME
#define CODE_SUFFIX "-code"
#define REGION_SUFFIX "-region"
// The mapping in which a remote function call runs. One that a killed inspector left can be unmapped once no
// thread runs or has its stack in it.
#define CALL_SUFFIX "-call"
#define CALL_MAPPING_BYTES MIB // from the start of the named mapping

enum agent_mapping_kind {
    MAPPING_IMAGE,
    MAPPING_ISLAND,
    MAPPING_REGION,
    MAPPING_FAMILY,
    MAPPING_CALL,
};

struct agent_mapping {
    enum agent_mapping_kind kind;
    uint64_t start, end;
    uint64_t offset; // in its memfd
};

typedef VEC(struct agent_mapping) agent_mapping_list;

// Our own memory in the target, by rising address. Every figure about the target leaves it out.
void agent_mappings_find(const struct maps *maps, agent_mapping_list *agent_mappings);
// The agent mapping that holds `address`, or NULL.
const struct agent_mapping *agent_mappings_at(const agent_mapping_list *agent_mappings, uint64_t address);
const struct agent_mapping *agent_mappings_of_kind(const agent_mapping_list *agent_mappings,
                                                   enum agent_mapping_kind kind);
