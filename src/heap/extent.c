#include "heap/extent.h"

void extents_append(extent_list *extents, struct extent extent)
{
    if (extents->count && extents->items[extents->count - 1].end == extent.start)
        extents->items[extents->count - 1].end = extent.end;
    else
        vec_push(extents, extent);
}

int extent_compare(const void *left, const void *right)
{
    return COMPARE(((const struct extent *)left)->start, ((const struct extent *)right)->start);
}
