// `instances`, `referrers` and `roots`, from the graph of any heap.
#pragma once

#include "runtime/objects.h"

bool graph_instances(struct target *target, const struct object_source *source,
                     const struct object_request *request, struct object_list *list, struct error *err);
bool graph_referrers(struct target *target, const struct object_source *source,
                     const struct object_request *request, struct object_list *list, struct error *err);
// Of the object `request->id`; or, with `request->type`, of the one that retains most in that type or holder.
bool graph_roots(struct target *target, const struct object_source *source,
                 const struct object_request *request, struct object_list *list, struct error *err);
