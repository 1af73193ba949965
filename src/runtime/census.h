// A count of a runtime's objects that is taken from outside, while the program runs.
#pragma once

#include "proc/peek.h"
#include "runtime/objects.h"

// Notes what such a count cannot give. Fails if the reading did not get to its end.
bool census_finish(struct notes *notes, const struct types_request *request, const struct peek *peek,
                   struct error *err);
