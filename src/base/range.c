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

static int compare_address(const void *address, const void *element)
{
    const struct range *range = element;
    return *(const uint64_t *)address < range->start ? -1 : *(const uint64_t *)address >= range->end;
}

const void *range_search(const void *items, size_t count, size_t item_size, uint64_t address)
{
    return count ? bsearch(&address, items, count, item_size, compare_address) : NULL;
}
