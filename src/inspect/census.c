#include "inspect/census.h"

#include "base/progress.h"

#include <string.h>

void census_add(struct census *census, const char *name, int64_t count, int64_t bytes)
{
    uint64_t key = map_hash(0, name, strlen(name));
    if (!map_get(&census->rows, key)) {
        struct type_figures *row = type_list_add(census->list, name);
        row->live_count = row->live_bytes = 0;
        map_put(&census->rows, key, (void *)census->list->rows.count);
    }
    struct type_figures *row = &census->list->rows.items[(uintptr_t)map_get(&census->rows, key) - 1];
    row->live_count += count;
    row->live_bytes += bytes;
}

bool census_finish(struct census *census, const struct types_request *request, const struct peek *peek,
                   struct error *err)
{
    struct remarks *remarks = &census->list->remarks;
    map_deinit(&census->rows);
    if (progress_cancelled())
        return error_set(err, "cancelled");
    if (memory_is_gone(peek->memory))
        return error_set(err, "the process ended while its objects were being read");
    remarks_note(remarks, "%sobjects are read from outside, so garbage that awaits collection is counted too",
                 request->collect ? "nothing was collected: " : "");
    if (peek->swapped) {
        remarks->incomplete = true;
        remarks_note(remarks, "objects in swap are left out: reading them would bring them back in");
    }
    return true;
}
