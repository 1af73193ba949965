// `instances`, `object`, `referrers` and `roots`, the same over JDWP and through our agent.
#pragma once

#include "jvm/objects/edges.h"
#include "runtime/objects.h"

// Sets `err` for its own failures. The caller checks for connection failures with jdwp_end().
typedef bool browser(struct mirror *mirror, const struct object_request *request, struct object_list *list,
                     struct error *err);

browser browse_instances, browse_fields, browse_referrers, browse_roots;
// Adds no row. It fails, saying why, unless there is an object with the request's id.
browser browse_check_id;

#define ROWS_MAX 10000 // each object that is shown costs the VM a handle
#define ROOTS_ONLY_WEAK "no root leads to this object: it is held only weakly, or waits to be collected"

// How many rows to give. Ask the VM for one more, so that browse_cut() can say that there are more.
size_t browse_limit(const struct object_request *request);
void browse_cut(struct object_list *list, size_t limit);
// A new string with a short preview of the object's value, or NULL.
char *browse_glimpse(struct mirror *mirror, uint64_t object);
// Appends an object with its type, size and a short preview of its value. False if it has been collected.
bool browse_add(struct mirror *mirror, struct object_list *list, uint64_t object, const char *field);
// Appends the referrer of `referent`, or the root, and how it points there.
void browse_add_edge(struct mirror *mirror, struct object_list *list, const struct edge *edge,
                     uint64_t referent);
// Fails, saying why, unless there is an object with this id.
bool browse_exists(struct mirror *mirror, uint64_t object, struct error *err);
// The static field that holds `referent` in the class that `object` stands for; else NULL.
const struct java_field *static_holding(struct mirror *mirror, uint64_t object, uint64_t referent);
