// `types`: the histogram from the attach socket or else from JDWP, with Ruby names and sampled totals.
#pragma once

#include "runtime/objects.h"

bool jvm_types(struct target *target, const struct types_request *request, struct type_list *list,
               struct error *err);
