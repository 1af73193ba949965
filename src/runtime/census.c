#include "runtime/census.h"

#include "base/progress.h"

bool census_finish(struct notes *notes, const struct types_request *request, const struct space *space,
                   struct error *err)
{
    if (progress_cancelled())
        return error_cancelled(err);
    if (memory_is_gone(space->memory))
        return error_set(err, "the process ended while its objects were being read");
    notes_add(notes, "%sobjects are read from outside, so garbage that awaits collection is counted too",
              request->collect ? "nothing was collected: " : "");
    if (space->missed_swap) {
        notes->incomplete = true;
        notes_add(notes, "objects in swap are left out: reading them would bring them back in");
    }
    return true;
}
