// A count of a runtime's objects that is taken from outside, while the program runs.
#pragma once

#include "inspect/objects.h"
#include "proc/peek.h"

struct census {
    struct type_list *list;
    struct map rows; // indexes plus 1, by name
};

// Types of one name share a row.
void census_add(struct census *census, const char *name, int64_t count, int64_t bytes);
// Frees the census, and notes what such a count cannot give. Fails if the reading did not get to its end.
bool census_finish(struct census *census, const struct types_request *request, const struct peek *peek,
                   struct error *err);
