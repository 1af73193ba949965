// `instances`: the objects of a Java or Ruby class, found by its name.
#include "jvm/browse.h"

#include "base/text.h"
#include "jvm/jruby.h"
#include "jvm/names.h"

#include <string.h>

// Also without its package.
static bool is_called(const char *name, const char *typed)
{
    size_t length = strlen(name), typed_length = strlen(typed);
    return text_ends(name, typed) &&
           (length == typed_length || strchr(".$", name[length - typed_length - 1]));
}

static bool java_instances(struct mirror *mirror, const char *name, size_t limit, id_list *objects)
{
    bool found = false;
    vec_each (class, &mirror->loaded) {
        if (strcmp(class->name, name) == 0 && objects->count < limit) {
            found = true;
            mirror_instances(mirror, class->id, limit - objects->count, objects);
        }
    }
    return found;
}

// The full name of the one class that `typed` can mean, or NULL.
static const char *complete(const struct mirror *mirror, const char *typed, struct error *err)
{
    const char *found = NULL;
    struct nearest nearest = {.typed = typed};
    vec_each (class, &mirror->loaded) {
        if (!is_called(class->name, typed))
            continue;
        if (found && strcmp(found, class->name) != 0) {
            error_usage(err, "'%s' could be %s or %s; give its full name", typed, found, class->name);
            return NULL;
        }
        found = class->name;
    }
    if (found)
        return found;
    vec_each (class, &mirror->loaded)
        nearest_offer(&nearest, class->name);
    error_usage(err, "the JVM has loaded no class '%s'; the nearest is %s, and `types` lists them all", typed,
                nearest.best ?: "none");
    return NULL;
}

bool browse_instances(struct mirror *mirror, const struct object_request *request, struct object_list *list,
                      struct error *err)
{
    scoped_vec id_list objects = {0};
    scoped_free char *typed = name_from_binary(request->type);
    size_t wanted = browse_limit(request) + 1;
    mirror_list_classes(mirror);
    if (!java_instances(mirror, typed, wanted, &objects) &&
        !jruby_instances(mirror, typed, wanted, &objects)) {
        const char *name = complete(mirror, typed, err);
        if (!name)
            return false;
        java_instances(mirror, name, wanted, &objects);
    }
    vec_each (object, &objects)
        browse_add(mirror, list, *object, NULL);
    browse_cut(list, wanted - 1);
    return true;
}
