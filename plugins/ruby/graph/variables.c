#include "ruby/graph/variables.h"

#include "ruby/graph/nodes.h"
#include "ruby/graph/origins.h"
#include "ruby/objects/class_names.h"
#include "ruby/objects/symbols.h"

#include <string.h>

#define GLOBAL_DATA 8 // the value; or, for a global that C code defines, its address
#define PATH_MAX_BYTES 500

typedef VEC(uint64_t) address_list;

static bool is_object(struct build *build, uint64_t value)
{
    struct ruby_object object;
    return nodes_find(build, value) != NO_NODE || ruby_object_read(&build->reader, value, &object);
}

static char *constant_path(const struct build *build, uint64_t klass, const char *owner, const char *name)
{
    return klass == build->reader.object_class ? xstrdup(name)
                                               : xasprintf("%.*s::%s", PATH_MAX_BYTES, owner, name);
}

// A constant that C code defines has no line.
static bool constant_is_of_library(struct ruby_reader *reader, uint64_t record)
{
    return !space_number(&reader->space, record + CONSTANT_LINE, 4) ||
           origin_is_library(reader, ruby_word(reader, record + CONSTANT_FILE));
}

static void add_namespace(struct build *build, uint64_t klass, const char *name, bool library,
                          address_list *queue)
{
    struct namespace *namespace = xmalloc(sizeof *namespace);
    *namespace = (struct namespace){graph_keep(&build->graph, name), library, true};
    map_put(&build->namespaces, klass, namespace);
    nodes_set_permanent(build, klass);
    vec_push(queue, klass);
}

static void add_singleton(struct build *build, uint64_t klass, const struct namespace *owner,
                          address_list *queue)
{
    uint64_t singleton = ruby_word(&build->reader, klass + OBJECT_CLASS),
             flags = ruby_word(&build->reader, singleton);
    if ((flags & T_MASK) != T_CLASS || !(flags & build->reader.layout->singleton_flag) ||
        map_get(&build->namespaces, singleton))
        return;
    scoped_free char *name = xasprintf("%.*s.singleton_class", PATH_MAX_BYTES, owner->name);
    add_namespace(build, singleton, name, owner->library, queue);
}

// A class is taken where it has its own name, and not under another constant that was set to it.
static void add_inner_namespaces(struct build *build, uint64_t klass, address_list *queue)
{
    struct ruby_reader *reader = &build->reader;
    const struct namespace *owner = map_get(&build->namespaces, klass);
    add_singleton(build, klass, owner, queue);
    cursor_each (constant, cursor_on_id_table(reader, ruby_class_constants(reader, klass))) {
        struct ruby_object inner;
        if (!ruby_object_read(reader, ruby_word(reader, constant.value + CONSTANT_VALUE), &inner) ||
            !ruby_is_namespace(&inner) || map_get(&build->namespaces, inner.address))
            continue;
        scoped_free char *name = ruby_serial_name(reader, constant.key);
        scoped_free char *path = constant_path(build, klass, owner->name, name ?: "");
        scoped_free char *own = ruby_class_own_name(reader, inner.address);
        if (own && strcmp(own, path) == 0)
            add_namespace(build, inner.address, path, constant_is_of_library(reader, constant.value), queue);
    }
}

// The object that is `self` at the top level is the first word of that level's binding.
static void add_main(struct build *build)
{
    struct ruby_reader *reader = &build->reader;
    cursor_each (constant, cursor_on_id_table(reader, ruby_class_constants(reader, reader->object_class))) {
        scoped_free char *name = ruby_serial_name(reader, constant.key);
        if (!name || strcmp(name, "TOPLEVEL_BINDING") != 0)
            continue;
        uint64_t binding = ruby_word(reader, constant.value + CONSTANT_VALUE);
        build->main = ruby_word(reader, ruby_word(reader, binding + DATA_POINTER));
        nodes_set_permanent(build, build->main);
        uint32_t root =
            graph_add_root(&build->graph, (struct variable){.name = "main", .library = true}, RANK_VARIABLE);
        nodes_hold_permanent(build, root, build->main);
        return;
    }
}

void ruby_variables_find_namespaces(struct build *build)
{
    scoped_vec address_list queue = {0};
    add_namespace(build, build->reader.object_class, "Object", true, &queue);
    for (size_t next = 0; next < queue.count; next++)
        add_inner_namespaces(build, queue.items[next], &queue);
    add_main(build);
}

void ruby_variables_add_globals(struct build *build)
{
    struct ruby_reader *reader = &build->reader;
    SCOPED(map_deinit) struct map seen = {0}; // an alias has the same record
    cursor_each (global, cursor_on_id_table(reader, reader->globals)) {
        uint64_t record = ruby_word(reader, global.value), data = ruby_word(reader, record + GLOBAL_DATA);
        bool in_c = !is_object(build, data);
        uint64_t value = in_c ? ruby_word(reader, data) : data;
        scoped_free char *name = ruby_serial_name(reader, global.key);
        if (!name || !is_object(build, value) || map_get(&seen, record))
            continue;
        map_put(&seen, record, build);
        uint32_t root =
            graph_add_root(&build->graph, (struct variable){.name = name, .library = in_c}, RANK_VARIABLE);
        nodes_refer(build, root, value, 0);
    }
}

struct scope {
    struct build *build;
    uint32_t node;
    const struct ruby_object *object;
    struct namespace namespace;
};

// It has the methods. The name is not the constant's, which `roots` takes for the type.
static void add_definition(struct build *build, const struct namespace *namespace, uint64_t klass)
{
    scoped_free char *name = xasprintf(
        "%s %s", ruby_type_at(&build->reader, klass) == T_CLASS ? "class" : "module", namespace->name);
    struct variable variable = {.name = name,
                                .group = namespace->library ? "classes and modules of libraries" : NULL,
                                .library = namespace->library,
                                .described = true};
    nodes_hold_permanent(build, graph_add_root(&build->graph, variable, RANK_VARIABLE), klass);
}

static void add_to_namespace(const struct scope *scope, const char *name, bool library, uint64_t value)
{
    struct build *build = scope->build;
    const struct namespace *inner = map_get(&build->namespaces, value);
    struct variable variable = {.name = name, .library = library};
    if (!scope->namespace.permanent) {
        uint32_t node = graph_add_variable(&build->graph, variable);
        graph_add_edge(&build->graph, scope->node, node, 0);
        nodes_refer(build, node, value, 0);
    } else if (inner && strcmp(inner->name, name) == 0) {
        add_definition(build, inner, value);
    } else {
        nodes_refer(build, graph_add_root(&build->graph, variable, RANK_VARIABLE), value, 0);
    }
}

static bool add_namespace_variable(void *context, struct member member)
{
    const struct scope *scope = context;
    if (member.kind == MEMBER_CONSTANT)
        return false;
    if (!is_object(scope->build, member.value))
        return true;
    scoped_free char *name = ruby_member_name(&scope->build->reader, scope->object, member);
    if (name && *name == '@') {
        scoped_free char *path = xasprintf("%s.%s", scope->namespace.name, name);
        add_to_namespace(scope, path, scope->namespace.library, member.value);
    } else {
        nodes_refer(scope->build, scope->node, member.value, EDGE_WEAK);
    }
    return true;
}

void ruby_variables_add_of_namespace(struct build *build, uint32_t node, const struct ruby_object *object)
{
    struct ruby_reader *reader = &build->reader;
    const struct namespace *known = map_get(&build->namespaces, object->address);
    scoped_free char *own = known ? NULL : ruby_class_own_name(reader, object->address);
    bool is_singleton = object->type == T_CLASS && object->words[0] & reader->layout->singleton_flag;
    struct scope scope = {build, node, object, {.name = own ?: is_singleton ? "(singleton)" : "(anonymous)"}};
    scope.namespace = known ? *known : scope.namespace;
    ruby_members_each(reader, object, add_namespace_variable, &scope);
    cursor_each (constant, cursor_on_id_table(reader, ruby_class_constants(reader, object->address))) {
        uint64_t value = ruby_word(reader, constant.value + CONSTANT_VALUE);
        nodes_refer(build, node, ruby_word(reader, constant.value + CONSTANT_FILE), EDGE_WEAK);
        if (!is_object(build, value))
            continue;
        scoped_free char *name = ruby_serial_name(reader, constant.key);
        scoped_free char *path = constant_path(build, object->address, scope.namespace.name, name ?: "?");
        add_to_namespace(&scope, path, constant_is_of_library(reader, constant.value), value);
    }
}

// NULL for a local that the compiler made.
static const struct variable *describe_local(struct build *build, uint64_t code, uint64_t serial)
{
    uint64_t key = map_hash(code, &serial, sizeof serial);
    struct variable *local = map_get(&build->local_names, key);
    if (!local) {
        map_put(&build->local_names, key, local = xcalloc(1, sizeof *local));
        scoped_free char *name = ruby_serial_name(&build->reader, serial);
        scoped_free char *place = origin_describe_code(&build->reader, code);
        scoped_free char *text = name && place ? xasprintf("%s: %s", place, name) : NULL;
        local->name = graph_keep(&build->graph, text);
        local->library = origin_of_code_is_library(&build->reader, code);
    }
    return local->name ? local : NULL;
}

static bool add_local(void *context, struct member member)
{
    const struct scope *scope = context;
    struct build *build = scope->build;
    if (!is_object(build, member.value))
        return true;
    const struct variable *local = describe_local(build, scope->object->words[1], member.key);
    bool has_room = !build->node_limit || graph_count(&build->graph) < build->node_limit;
    uint32_t node = local && has_room ? graph_add_variable(&build->graph, *local) : scope->node;
    graph_add_edge(&build->graph, scope->node, node, 0);
    nodes_refer(build, node, member.value, 0);
    return true;
}

void ruby_variables_add_locals(struct build *build, uint32_t node, const struct ruby_object *environment)
{
    ruby_members_each(&build->reader, environment, add_local,
                      &(struct scope){.build = build, .node = node, .object = environment});
}

bool ruby_variables_are_of_library(struct build *build, const struct ruby_object *object)
{
    const struct namespace *klass =
        map_get(&build->namespaces, ruby_real_class(&build->reader, ruby_class_of(object)));
    return klass && klass->library && object->address != build->main;
}

static void free_values(struct map *map)
{
    map_each (entry, map)
        free(entry->value);
    map_deinit(map);
}

void ruby_variables_deinit(struct build *build)
{
    free_values(&build->namespaces);
    free_values(&build->local_names);
}
