// What must hold for a walk of any allocator's heap, however damaged it is.
#pragma once

#include "fuzz.h"

#include "../support/models/model.h"
#include "allocators/heap.h"

// Writes one member of a struct in the model.
#define PUT(address, type, member, value) \
    model_put_number((address) + offsetof(type, member), value, sizeof((type *)0)->member)

// Damages the model, and walks the heap of the allocator whose variables are in `variables`. Gives the number
// of blocks, or -1 if the walk failed or met a contradiction.
int64_t fuzz_walk(struct target *model, struct input input, const struct heap_reader *reader,
                  struct range variables);
