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

struct selection {
    struct mirror *mirror;
    size_t limit;
    bool largest;
    id_list objects;
    bool partial; // the largest may be among those that were left out
};

static void selection_deinit(struct selection *selection)
{
    vec_deinit(&selection->objects);
}

// The instances of any other class are all of one size.
static bool varies_in_size(const char *name)
{
    return text_ends(name, "[]") || strcmp(name, "java.lang.Class") == 0 ||
           strcmp(name, "jdk.internal.vm.StackChunk") == 0;
}

static bool java_instances(struct selection *selection, const char *name)
{
    struct mirror *mirror = selection->mirror;
    id_list *objects = &selection->objects;
    bool found = false;
    vec_each (class, &mirror->loaded) {
        if (strcmp(class->name, name) != 0)
            continue;
        found = true;
        if (selection->largest && varies_in_size(name))
            mirror_largest(mirror, class->id, selection->limit, objects);
        else if (objects->count < selection->limit)
            mirror_instances(mirror, class->id, selection->limit - objects->count, objects);
    }
    return found;
}

// One Ruby class may have several Java classes, of different sizes.
static bool ruby_instances(struct selection *selection, const class_list *classes, const char *name)
{
    bool found = jruby_instances(selection->mirror, classes, name,
                                 selection->largest ? ROWS_MAX + 1 : selection->limit, &selection->objects);
    selection->partial = selection->largest && selection->objects.count > ROWS_MAX;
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
static bool find(struct selection *selection, const char *typed, struct error *err)
{
    struct mirror *mirror = selection->mirror;
    SCOPED(classes_deinit) class_list ruby = {0};
    const char *full = NULL;
    mirror_list_classes(mirror);
    if (java_instances(selection, typed))
        return true;
    jruby_list_classes(mirror, &ruby);
    if (ruby_instances(selection, &ruby, typed))
        return true;
    if (!complete(&mirror->loaded, typed, &full, err) || (!full && !complete(&ruby, typed, &full, err)))
        return false;
    if (!full)
        return suggest(&mirror->loaded, &ruby, typed, err);
    return java_instances(selection, full) || ruby_instances(selection, &ruby, full);
}

static int compare_sizes(const void *left, const void *right, void *sizes)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return COMPARE((intptr_t)map_get(sizes, b), (intptr_t)map_get(sizes, a)) ?: COMPARE(a, b);
}

static void sort_by_size(struct mirror *mirror, id_list *objects)
{
    SCOPED(map_deinit) struct map sizes = {0};
    vec_each (object, objects)
        map_put(&sizes, *object, (void *)(intptr_t)mirror_size(mirror, *object));
    if (objects->count)
        qsort_r(objects->items, objects->count, sizeof *objects->items, compare_sizes, &sizes);
}

bool browse_instances(struct mirror *mirror, const struct object_request *request, struct object_list *list,
                      struct error *err)
{
    SCOPED(selection_deinit)
    struct selection selection = {.mirror = mirror,
                                  .limit = browse_limit(request) + 1,
                                  .largest = request->largest && mirror->jdwp.is_agent};
    scoped_free char *typed = name_from_binary(request->type);
    if (!find(&selection, typed, err))
        return false;
    if (selection.largest)
        sort_by_size(mirror, &selection.objects);
    for (size_t i = 0; i < selection.objects.count && list->rows.count < selection.limit; i++)
        browse_add(mirror, list, selection.objects.items[i], NULL);
    browse_cut(list, browse_limit(request));
    list->notes.incomplete |= selection.partial;
    if (selection.partial)
        notes_add(&list->notes, "these are the largest of the first %d", ROWS_MAX);
    return true;
}
