#include "jvm/objects/browse.h"

#include "base/progress.h"
#include "jvm/objects/jruby.h"
#include "jvm/objects/values.h"

static char *glimpse_of(struct mirror *mirror, uint64_t object, const struct java_class *class)
{
    return (class_is(class, JRUBY_OBJECT) ? jruby_glimpse : java_glimpse)(mirror, object, class);
}

char *browse_glimpse(struct mirror *mirror, uint64_t object)
{
    const struct java_class *class = mirror_class_of(mirror, object);
    return class ? glimpse_of(mirror, object, class) : NULL;
}

bool browse_add(struct mirror *mirror, struct object_list *list, uint64_t object, const char *field)
{
    progress_step("reading objects", list->rows.count, 0); // the connection heeds a cancel
    const struct java_class *class = mirror_class_of(mirror, object);
    if (!class)
        return false;
    scoped_free char *ruby = jruby_class_name(mirror, object, class);
    scoped_free char *glimpse = glimpse_of(mirror, object, class);
    object_list_add(list, (struct object_row){.id = object,
                                              .type = ruby ?: class->name,
                                              .field = field,
                                              .value = glimpse,
                                              .size_bytes = mirror_size(mirror, object)});
    return true;
}

bool browse_exists(struct mirror *mirror, uint64_t object, struct error *err)
{
    return mirror_class_of(mirror, object) ||
           error_set(
               err,
               "there is no such object: it has been collected, or its id is not from this inspection") ||
           error_remedy(err, "`instances TYPE` gives ids");
}

bool browse_check_id(struct mirror *mirror, const struct object_request *request, struct object_list *list,
                     struct error *err)
{
    (void)list;
    return browse_exists(mirror, request->id, err);
}

size_t browse_limit(const struct object_request *request)
{
    return MAX(1, MIN(request->limit, ROWS_MAX));
}

void browse_cut(struct object_list *list, size_t limit)
{
    if (list->rows.count <= limit)
        return;
    list->rows.count = limit;
    list->notes.incomplete |= limit == ROWS_MAX;
    notes_add(&list->notes, "there are more than the %zu shown%s", limit,
              limit == ROWS_MAX ? ", which is the most that can be listed" : "");
}
