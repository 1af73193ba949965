// Mono's heap as a graph.
#pragma once

#include "runtime/objects.h"

bool mono_read_graph(struct target *target, const struct graph_request *request, struct error *err);
