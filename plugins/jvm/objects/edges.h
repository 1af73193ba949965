// Who points at an object.
#pragma once

#include "jvm/wire/mirror.h"

#define EDGE_INDEX_UNKNOWN SIZE_MAX

struct edge {
    size_t referent; // an index into the `objects` of edges_find()
    enum edge_kind kind;
    uint64_t referrer;
    size_t index; // of an EDGE_ELEMENT
    char *frame;  // of an EDGE_STACK
};

typedef VEC(struct edge) edge_list;

void edges_deinit(edge_list *edges);
#define scoped_edges SCOPED(edges_deinit)

// At most `limit` edges into `objects`, and some from roots beyond that. Our agent walks the heap once for
// them all. JDWP walks it for each, and knows neither roots nor places in arrays.
void edges_find(struct mirror *mirror, const uint64_t *objects, size_t count, size_t limit, edge_list *edges);
