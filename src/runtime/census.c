#include "runtime/census.h"

#include "base/progress.h"
#include "base/units.h"

#define UNEXPLAINED_BYTES_MIN (8 * MIB) // the interpreter's own tables take a few

bool census_check(struct notes *notes, const struct space *space, struct error *err)
{
    if (progress_cancelled())
        return error_cancelled(err);
    if (memory_is_gone(space->memory))
        return error_set(err, "the process ended while its objects were being read");
    if (space->missed_swap) {
        notes->incomplete = true;
        notes_add(notes, "objects in swap are left out: reading them would bring them back in");
    }
    return true;
}

void census_note_unexplained(struct notes *notes, uint64_t explained, uint64_t used, const char *where)
{
    uint64_t rest = used - MIN(used, explained);
    if (rest < UNEXPLAINED_BYTES_MIN || rest < used / 10)
        return;
    notes->incomplete |= rest > used / 4;
    notes_add(notes, "objects explain %s of the %s in use in %s", format_size((double)explained).text,
              format_size((double)used).text, where);
}

bool census_finish(struct notes *notes, const struct types_request *request, const struct space *space,
                   struct error *err)
{
    notes_add(notes, "%sobjects are read from outside, so garbage that awaits collection is counted too",
              request->collect ? "nothing was collected: " : "");
    return census_check(notes, space, err);
}
