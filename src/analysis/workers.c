#include "analysis/workers.h"

#include "base/units.h"

#include <string.h>

#define ODD_BYTES_MIN (16 * MIB)

bool workers_include(const target_list *members, const struct target *target)
{
    const struct snapshot *first = &members->items[0]->snapshot;
    return target != members->items[0] && !*target->snapshot.ended && target->snapshot.rss_bytes > 0 &&
           (!*first->runtime || strcmp(first->runtime, target->snapshot.runtime) == 0);
}

static int compare_sizes(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

struct workers workers_count(const target_list *members)
{
    scoped_vec VEC(int64_t) sizes = {0};
    vec_each (member, members)
        if (workers_include(members, *member))
            vec_push(&sizes, (*member)->snapshot.rss_bytes);
    vec_sort(&sizes, compare_sizes);
    return (struct workers){sizes.count, sizes.count ? sizes.items[(sizes.count - 1) / 2] : 0};
}

char *workers_describe_odd(const target_list *members, const struct target *target)
{
    struct workers workers = workers_count(members);
    int64_t rss_bytes = target->snapshot.rss_bytes;
    if (workers.count < 2 || !workers_include(members, target) ||
        rss_bytes - workers.median_rss_bytes < MAX(workers.median_rss_bytes / 2, (int64_t)ODD_BYTES_MIN))
        return NULL;
    return xasprintf("the odd one of %zu workers: its RSS is %s, and the usual one's %s", workers.count,
                     format_size((double)rss_bytes).text, format_size((double)workers.median_rss_bytes).text);
}
