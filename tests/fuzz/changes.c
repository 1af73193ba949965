// Two change lists of a recording; the first byte is the length of the first.
#include "fuzz.h"

#include "store/changes.h"

static bool same_rows(const row_list *a, const row_list *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = a->items[i].key == b->items[i].key &&
               memcmp(a->items[i].fields, b->items[i].fields, sizeof a->items[i].fields) == 0;
    return same;
}

HARNESS(changes)
{
    size_t first = input_take(&input, 1);
    scoped_vec row_list before = {0}, after = {0};
    if (first > input.size || !changes_apply(&before, input.bytes, first) ||
        !changes_apply(&after, input.bytes, first) ||
        !changes_apply(&after, input.bytes + first, input.size - first))
        return false;
    for (size_t i = 0; i < after.count; i++)
        REQUIRE(after.items[i].key > (i ? after.items[i - 1].key : 0));
    SCOPED(change_writer_deinit) struct change_writer writer = {0};
    free(change_writer_encode(&writer, &before).items);
    scoped_vec byte_list encoded = change_writer_encode(&writer, &after);
    REQUIRE(changes_apply(&before, encoded.items, encoded.count) && same_rows(&before, &after));
    return after.count > 0;
}
