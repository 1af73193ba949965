// `types`: the histogram from the attach socket or else from JDWP, with Ruby names and sampled totals.
#pragma once

#include "jvm/routes.h"

bool jvm_types(struct target *target, const struct types_request *request, struct type_list *list,
               struct error *err);
// Adds the number of objects in the heap, garbage included, to `count`.
bool jvm_count_objects(struct jvm *jvm, uint64_t *count, struct error *err);
