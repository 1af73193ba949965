// `instances`: the objects of a Java or Ruby class, found by its name.
#include "jvm/objects/browse.h"

#include "base/text.h"
#include "jvm/objects/jruby.h"
#include "jvm/wire/names.h"

#include <string.h>

// Whether `typed` is `name`, with or without its package or module.
static bool is_called(const char *name, const char *typed)
{
    size_t length = strlen(name), typed_length = strlen(typed);
    return text_ends(name, typed) &&
           (length == typed_length || strchr(".$:", name[length - typed_length - 1]));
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

// Sets `full` to the name of the one class that `typed` can mean, if there is any. Fails if there are
// several.
static bool complete(const class_list *classes, const char *typed, const char **full, struct error *err)
{
    vec_each (class, classes) {
        if (!is_called(class->name, typed))
            continue;
        if (*full && strcmp(*full, class->name) != 0)
            return error_usage(err, "'%s' could be %s or %s", typed, *full, class->name) ||
                   error_remedy(err, "give its full name");
        *full = class->name;
    }
    return true;
}

static bool suggest(const class_list *java, const class_list *ruby, const char *typed, struct error *err)
{
    struct nearest nearest = {.typed = typed};
    vec_each (class, java)
        nearest_offer(&nearest, class->name);
    vec_each (class, ruby)
        nearest_offer(&nearest, class->name);
    return error_usage(err, "the JVM has loaded no class '%s'", typed) ||
           error_remedy(err, "the nearest is %s, and `types` lists them all", nearest.best ?: "none");
}

// A full name goes before a short one, and Java's before Ruby's, whose classes take a walk to list.
static bool find(struct mirror *mirror, const char *typed, size_t limit, id_list *objects, struct error *err)
{
    SCOPED(classes_deinit) class_list ruby = {0};
    const char *full = NULL;
    mirror_list_classes(mirror);
    if (java_instances(mirror, typed, limit, objects))
        return true;
    jruby_list_classes(mirror, &ruby);
    if (jruby_instances(mirror, &ruby, typed, limit, objects))
        return true;
    if (!complete(&mirror->loaded, typed, &full, err) || (!full && !complete(&ruby, typed, &full, err)))
        return false;
    if (!full)
        return suggest(&mirror->loaded, &ruby, typed, err);
    return java_instances(mirror, full, limit, objects) ||
           jruby_instances(mirror, &ruby, full, limit, objects);
}

bool browse_instances(struct mirror *mirror, const struct object_request *request, struct object_list *list,
                      struct error *err)
{
    scoped_vec id_list objects = {0};
    scoped_free char *typed = name_from_binary(request->type);
    if (!find(mirror, typed, browse_limit(request) + 1, &objects, err))
        return false;
    vec_each (object, &objects)
        browse_add(mirror, list, *object, NULL);
    browse_cut(list, browse_limit(request));
    return true;
}
