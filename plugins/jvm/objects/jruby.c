#include "jvm/objects/jruby.h"

#include "jvm/objects/edges.h"
#include "jvm/objects/values.h"

#include <string.h>

#define RUBY_CLASS "org.jruby.RubyClass"
#define NESTING_MAX 32
#define NAME_CHARS_MAX 256
#define VARIABLES_MAX 4096
#define CLASSES_MAX 65536
#define OTHER_REFERRERS 4096 // of a class: its methods, call sites and so on

static char *base_name(struct mirror *mirror, uint64_t module)
{
    return string_text(mirror, mirror_follow(mirror, module, "baseName"), NAME_CHARS_MAX);
}

// Object is the parent of every top-level constant, and is no part of its name.
char *jruby_module_name(struct mirror *mirror, uint64_t module)
{
    char *name = base_name(mirror, module);
    if (!name)
        return xstrdup("#<Class>");
    uint64_t parent = mirror_follow(mirror, module, "parent");
    for (int depth = 0; parent && depth < NESTING_MAX; depth++) {
        scoped_free char *outer = base_name(mirror, parent);
        uint64_t next = mirror_follow(mirror, parent, "parent");
        if (outer && strcmp(outer, "Object") == 0 && (!next || next == parent))
            break;
        scoped_free char *inner = name;
        name = xasprintf("%s::%s", outer ?: "#<Module>", inner);
        parent = next;
    }
    return name;
}

static uint64_t real_class(struct mirror *mirror, uint64_t object)
{
    return mirror_follow(mirror, mirror_follow(mirror, object, "metaClass"), "realClass");
}

char *jruby_class_name(struct mirror *mirror, uint64_t object, const struct java_class *class)
{
    uint64_t real = class_is(class, JRUBY_OBJECT) ? real_class(mirror, object) : 0;
    return real ? jruby_module_name(mirror, real) : NULL;
}

static char *string_glimpse(struct mirror *mirror, uint64_t string)
{
    uint64_t list = mirror_follow(mirror, string, "value"), bytes = mirror_follow(mirror, list, "bytes");
    size_t first = mirror_field(mirror, list, "begin").bits,
           count = mirror_field(mirror, list, "realSize").bits;
    return bytes ? quoted(bytes_text(mirror, bytes, first, count, GLIMPSE_CHARS)) : NULL;
}

char *jruby_glimpse(struct mirror *mirror, uint64_t object, const struct java_class *class)
{
    if (class_is(class, "org.jruby.RubyFixnum") || class_is(class, "org.jruby.RubyFloat"))
        return primitive_text(mirror_field(mirror, object, "value"));
    if (class_is(class, "org.jruby.RubyString"))
        return string_glimpse(mirror, object);
    if (class_is(class, "org.jruby.RubyNil"))
        return xstrdup("nil");
    if (class_is(class, "org.jruby.RubyBoolean"))
        return xstrdup(class_is(class, "org.jruby.RubyBoolean$True") ? "true" : "false");
    if (class_is(class, "org.jruby.RubyArray"))
        return xasprintf("length %lu", mirror_field(mirror, object, "realLength").bits);
    if (class_is(class, "org.jruby.RubyModule"))
        return jruby_module_name(mirror, object);
    if (!class_is(class, "org.jruby.RubySymbol"))
        return NULL;
    scoped_free char *name = string_text(mirror, mirror_follow(mirror, object, "symbol"), GLIMPSE_CHARS);
    return name ? xasprintf(":%s", name) : NULL;
}

static void add_variable(variable_list *variables, char *name, struct java_value value)
{
    if (name && value.bits)
        vec_push(variables, (struct ruby_variable){.name = name, .value = value});
    else
        free(name);
}

// An Array of one or two elements keeps them in fields, until it grows.
static void add_elements(struct mirror *mirror, uint64_t array, size_t limit, variable_list *variables)
{
    scoped_vec value_list values = {0};
    size_t count = MIN(limit, mirror_field(mirror, array, "realLength").bits);
    uint64_t store = mirror_follow(mirror, array, "values");
    if (store)
        mirror_elements(mirror, store, mirror_field(mirror, array, "begin").bits, count, &values);
    static const char *const packed[] = {"value", "car", "cdr"};
    for (size_t i = 0; !store && i < COUNT_OF(packed) && values.count < count; i++) {
        struct java_value value = mirror_field(mirror, array, packed[i]);
        if (value.bits)
            vec_push(&values, value);
    }
    for (size_t i = 0; i < values.count; i++)
        add_variable(variables, xasprintf("[%zu]", i), values.items[i]);
}

// Variable i is in the field var<i> if there is one, else in the table.
void jruby_variables(struct mirror *mirror, uint64_t object, size_t limit, variable_list *variables)
{
    const struct java_class *class = mirror_class_of(mirror, object);
    if (!class_is(class, JRUBY_OBJECT))
        return;
    uint64_t manager = mirror_follow(mirror, real_class(mirror, object), "variableTableManager");
    scoped_vec value_list names = {0}, table = {0};
    mirror_elements(mirror, mirror_follow(mirror, manager, "variableNames"), 0, VARIABLES_MAX, &names);
    mirror_elements(mirror, mirror_follow(mirror, object, "varTable"), 0, names.count, &table);
    for (size_t i = 0; i < names.count; i++) {
        scoped_free char *field = xasprintf("var%zu", i);
        struct java_value value = mirror_field(mirror, object, field);
        if (!value.bits && i < table.count)
            value = table.items[i];
        add_variable(variables, string_text(mirror, names.items[i].bits, NAME_CHARS_MAX), value);
    }
    if (class_is(class, "org.jruby.RubyArray"))
        add_elements(mirror, object, limit, variables);
}

void variables_deinit(variable_list *variables)
{
    vec_each (variable, variables)
        free(variable->name);
    vec_deinit(variables);
}

// The next loaded class of this name after `*place`, or 0. There is one for each copy of JRuby.
static uint64_t next_loaded(const struct mirror *mirror, const char *name, size_t *place)
{
    while (*place < mirror->loaded.count)
        if (strcmp(mirror->loaded.items[(*place)++].name, name) == 0)
            return mirror->loaded.items[*place - 1].id;
    return 0;
}

bool jruby_is_loaded(const struct mirror *mirror)
{
    return next_loaded(mirror, RUBY_CLASS, &(size_t){0}) != 0;
}

static void all_instances(struct mirror *mirror, const char *java_name, id_list *objects)
{
    size_t place = 0;
    for (uint64_t class; (class = next_loaded(mirror, java_name, &place));)
        mirror_instances(mirror, class, CLASSES_MAX, objects);
}

static bool contains(const id_list *list, uint64_t id)
{
    vec_each (item, list)
        if (*item == id)
            return true;
    return false;
}

void jruby_list_classes(struct mirror *mirror, class_list *classes)
{
    scoped_vec id_list ids = {0};
    all_instances(mirror, RUBY_CLASS, &ids);
    vec_each (id, &ids)
        vec_push(classes, (struct named_class){.id = *id, .name = jruby_module_name(mirror, *id)});
}

// An object with methods of its own points to a singleton class, which is a MetaClass.
static void find_classes(struct mirror *mirror, const class_list *all, const char *name, id_list *found)
{
    scoped_vec id_list singletons = {0};
    vec_each (class, all)
        if (strcmp(class->name, name) == 0)
            vec_push(found, class->id);
    if (found->count)
        all_instances(mirror, "org.jruby.MetaClass", &singletons);
    vec_each (singleton, &singletons)
        if (contains(found, mirror_follow(mirror, *singleton, "realClass")))
            vec_push(found, *singleton);
}

bool jruby_instances(struct mirror *mirror, const class_list *all, const char *name, size_t limit,
                     id_list *objects)
{
    scoped_vec id_list classes = {0};
    scoped_edges edge_list edges = {0};
    find_classes(mirror, all, name, &classes);
    if (!classes.items)
        return false;
    edges_find(mirror, classes.items, classes.count, limit + OTHER_REFERRERS, &edges);
    vec_each (edge, &edges)
        if (objects->count < limit && edge->kind == EDGE_FIELD &&
            class_is(mirror_class_of(mirror, edge->referrer), JRUBY_OBJECT) &&
            mirror_follow(mirror, edge->referrer, "metaClass") == classes.items[edge->referent] &&
            !contains(objects, edge->referrer))
            vec_push(objects, edge->referrer);
    return true;
}

struct group {
    uint64_t java_class, meta_class;
    int64_t count, bytes;
};

static void move_group(struct mirror *mirror, const struct group *group, struct map *names,
                       struct histogram *histogram)
{
    const struct java_class *class = mirror_class(mirror, group->java_class);
    uint64_t real = mirror_follow(mirror, group->meta_class, "realClass");
    if (!class || !real)
        return;
    if (!map_get(names, real))
        map_put(names, real, jruby_module_name(mirror, real));
    histogram_add(histogram, class->name, -group->count, -group->bytes);
    histogram_add(histogram, map_get(names, real), group->count, group->bytes)->language = "ruby";
}

static void regroup(struct mirror *mirror, const struct java_class *ruby_class, struct histogram *histogram)
{
    const struct java_class *ruby_object = ruby_class;
    while (ruby_object && strcmp(ruby_object->name, JRUBY_OBJECT) != 0)
        ruby_object = ruby_object->super;
    if (!ruby_object)
        return;
    scoped_packet struct packet request = {0};
    packet_put(&request, ruby_object->id, 8);
    packet_put(&request, ruby_class->id, 8);
    struct packet *reply = jdwp_call(&mirror->jdwp, AGENT_GROUPS, &request);
    scoped_vec VEC(struct group) groups = {0};
    for (size_t count = packet_get_count(reply, 32); count; count--) {
        struct group *group = vec_push(&groups, (struct group){.java_class = packet_get(reply, 8)});
        group->meta_class = packet_get(reply, 8);
        group->count = (int64_t)(packet_get(reply, 8) & INT64_MAX);
        group->bytes = (int64_t)(packet_get(reply, 8) & INT64_MAX);
    }
    SCOPED(map_deinit) struct map names = {0};
    vec_each (group, &groups)
        move_group(mirror, group, &names, histogram);
    map_each (name, &names)
        free(name->value);
}

void jruby_regroup(struct mirror *mirror, struct histogram *histogram)
{
    size_t place = 0;
    for (uint64_t class; (class = next_loaded(mirror, RUBY_CLASS, &place));)
        regroup(mirror, mirror_class(mirror, class), histogram);
}
