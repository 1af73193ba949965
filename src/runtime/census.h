// A count of a runtime's objects that is taken from outside, while the program runs.
#pragma once

#include "memory/space.h"
#include "runtime/objects.h"

#define OBJECT_READING ((struct space_options){.without_usage = true, .follows_pointers = true})

// Notes what was left out. Fails if the reading did not get to its end.
bool census_check(struct notes *notes, const struct space *space, struct error *err);
// The same for `types` in a runtime with a collector, with a note on its garbage.
bool census_finish(struct notes *notes, const struct types_request *request, const struct space *space,
                   struct error *err);
// Says how much of the bytes in use the objects explain, if they leave much out. `where` follows "in use in".
void census_note_unexplained(struct notes *notes, uint64_t explained, uint64_t used, const char *where);
