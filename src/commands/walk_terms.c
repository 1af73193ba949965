#include "commands/walk_terms.h"

#include "analysis/latest_objects.h"

struct walk_terms walk_terms_of(const struct request *request)
{
    return (struct walk_terms){.never_stop = request_has(request, "nostop"),
                               .swap_in = request_has(request, "swapin")};
}

bool walk_terms_check(const struct request *request, struct error *err)
{
    const struct object_source *source = objects_source(request->target, request_has(request, "native"));
    return !request_has(request, WALK_KEYWORDS) || source == objects_source(request->target, true) ||
           error_usage(err, "`nostop` and `swapin` are for the native heap, not for %s", source->name) ||
           error_remedy(err, "add `native`, or leave them out");
}
