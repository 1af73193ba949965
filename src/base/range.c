#include "base/range.h"

void ranges_append(range_list *ranges, struct range range)
{
    if (ranges->count && ranges->items[ranges->count - 1].end == range.start)
        ranges->items[ranges->count - 1].end = range.end;
    else
        vec_push(ranges, range);
}

int range_compare(const void *left, const void *right)
{
    return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}
