// The JVM's heap as a graph, from one walk by our agent.
#pragma once

#include "jvm/wire/mirror.h"
#include "runtime/objects.h"

// What the walk may take. AGENT_GRAPH_WALK has the meanings.
struct graph_budget {
    uint32_t exact_tags, exact_ms, spare_tags, limit_ms;
    uint64_t log_bytes;
};

// Fails with ERROR_PAUSE if the budget allows only an exact walk, and was too small.
bool jvm_graph_read(struct mirror *agent, const struct graph_budget *budget,
                    const struct graph_request *request, struct error *err);
